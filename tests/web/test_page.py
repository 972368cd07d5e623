"""The page in Chromium, against a real server."""

import re
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from importlib.resources import files
from threading import Thread

from playwright.sync_api import expect

from tests.special_characters import SPECIAL_STRINGS, store_special_strings
from tests.web.workspaces import MARKUP, TOKEN, serve_explorer

DROP_FILE_SCRIPT = """([name, bytes]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
    document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true, cancelable: true}));
}"""


def build_photo_url(site, name="a-rider.jpg"):
    return f"/#/photos/{site.photos[name].id}"


def test_gallery_pages_searches_and_filters_with_back_and_reload(page):
    cards = page.locator(".card")
    page.goto("/")
    expect(cards).to_have_count(24)
    expect(cards.first.locator("img")).to_have_js_property("naturalWidth", 400)
    page.get_by_role("link", name="Next").click()
    expect(cards).to_have_count(6)
    page.go_back()
    expect(page.get_by_role("link", name="Next")).to_be_in_viewport()
    page.go_forward()
    expect(cards).to_have_count(6)
    page.get_by_role("searchbox").fill("man riding a horse")
    page.keyboard.press("Enter")
    expect(cards.first).to_contain_text("person ride horse")
    expect(page.get_by_role("searchbox")).to_be_focused()
    page.reload()
    cards.first.click()
    expect(page.get_by_role("heading", level=1)).to_have_text("a-rider.jpg")
    page.go_back()
    expect(page.get_by_role("searchbox")).to_have_value("man riding a horse")
    page.go_back()
    expect(cards).to_have_count(6)

    page.get_by_text("Filters").click()
    page.get_by_label("site").fill("north")
    page.get_by_role("button", name="Apply").click()
    expect(cards).to_have_count(1)
    page.get_by_label("Taken from").fill("2025-01-01")
    page.get_by_role("button", name="Apply").click()
    expect(page.get_by_role("heading", name="No photos match")).to_be_visible()


def test_boxes_and_graph_are_linked_by_pointer_and_keyboard(page, site):
    page.goto(build_photo_url(site))
    frame, box = (page.locator(selector).bounding_box() for selector in (".frame", ".box:has-text('person')"))
    drawn = [box["x"] - frame["x"], box["y"] - frame["y"], box["width"], box["height"]]
    assert [round(400 * value / frame["width"]) for value in drawn] == [100, 30, 100, 180]

    page.get_by_role("button", name="person ride horse").hover()
    expect(page.locator(".box.highlighted")).to_have_text(["horse", "person"])
    page.locator(".box:has-text('hat')").hover()
    expect(page.locator(".diagram > .highlighted")).to_have_text(["person", "wear0.30", "hat"])
    page.mouse.move(0, 0)
    expect(page.locator(".highlighted")).to_have_count(0)

    expect(page.locator(".sentence").first).to_contain_text("A man rides a horse.")
    page.get_by_label("Min score").focus()
    for _ in ("person", "ride", "horse", "wear"):
        page.keyboard.press("Tab")
    expect(page.locator(".box.highlighted")).to_have_text(["person", "hat"])
    page.keyboard.press("Enter")
    page.reload()
    expect(page.locator(".sentence p")).to_have_text(["A woman wears a hat."])

    page.get_by_label("Min score").fill("0.3")
    expect(page.locator(".link")).to_have_count(2)
    page.keyboard.press("ArrowRight")
    page.reload()
    expect(page.locator(".link")).to_have_text(["ride0.80"])
    page.get_by_label("Graphs from").select_option("truth")
    expect(page.locator(".diagram > :not(svg)")).to_have_text(["man", "sit on", "pony"])


def test_no_labels_overlap_in_random_graphs(page):
    page.goto("/#/try")
    violations = page.evaluate("""async () => {
        const { computeLayout, ROW_HEIGHT } = await import("/static/js/layout.js");
        let seed = 1, violations = 0;
        const drawInteger = (limit) => (seed = (seed * 48271) % 2147483647) % limit;
        for (let size = 1; size < 200; size++) {
            const drawEdge = () => ({ from: drawInteger(size), to: drawInteger(size) });
            const edges = Array.from({ length: 1 + drawInteger(40) }, drawEdge);
            const { nodes, rows, height } = computeLayout(edges);
            const all = [...nodes.values(), ...rows];
            violations += rows.length !== edges.length;
            violations += all.some((a) => !(a.y > 0 && a.y < height));
            const isOverlapping = (a, b) => a !== b && a.side === b.side && Math.abs(a.y - b.y) < ROW_HEIGHT - 1;
            violations += all.some((a) => all.some((b) => isOverlapping(a, b)));
        }
        return violations;
    }""")
    assert violations == 0


def test_chosen_or_dropped_file_is_predicted(page):
    page.goto("/#/try")
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Choose a photo").press("Enter")
    chooser.value.set_files({"name": "notes.jpg", "mimeType": "image/jpeg", "buffer": b"no photo"})
    expect(page.get_by_role("alert")).to_contain_text("not a photo")

    page.get_by_role("link", name="Knowledge").click()
    page.evaluate(DROP_FILE_SCRIPT, ["coffee.png", list((files("skimage") / "data/coffee.png").read_bytes())])
    expect(page.locator(".box", has_text="cup")).to_be_visible(timeout=300_000)
    expect(page.locator(".frame img")).to_have_js_property("naturalWidth", 600)
    page.get_by_role("link", name="Photos", exact=True).click()
    expect(page.locator("main")).to_contain_text("30 photos")


def test_knowledge_view_navigates_from_concept_to_sentences(page):
    page.goto("/#/knowledge")
    page.get_by_role("link", name="horse").click()
    expect(page.locator(".link")).to_have_text(["ride3", "feed1", "lead1", "stand in1"])
    page.get_by_role("link", name="man feed horse").click()
    expect(page.get_by_role("heading", level=3)).to_have_text(["books", "captions"])
    expect(page.locator("summary")).to_have_text(["lead100%1", "ride75%3", "feed25%1"])
    expect(page.locator(".sentence:visible")).to_have_text(["A man feeds a horse."])
    page.get_by_role("link", name="Swap subject and object").click()
    expect(page.locator(".notice")).to_contain_text("never relates")


def test_console_runs_queries_and_shows_errors(page):
    page.goto("/#/cypher?q=RETURN+6*7")
    expect(page.get_by_text("Results appear here")).to_be_visible()
    page.get_by_label("Cypher query").press("Control+Enter")
    expect(page.get_by_role("cell")).to_have_text("42")
    page.get_by_role("link", name="What people do").click()
    page.reload()
    expect(page.locator("td img").first).to_have_js_property("naturalWidth", 400)
    page.get_by_role("link", name="a-rider.jpg").first.click()
    expect(page.locator(".diagram")).to_be_visible()
    page.go_back()
    page.get_by_label("Cypher query").fill("MATCH (")
    page.get_by_role("button", name="Run").click()
    expect(page.get_by_role("alert")).to_contain_text("Cypher")


def test_api_reference_lists_every_operation(page):
    paths = page.request.get("/openapi.json").json()["paths"]
    page.goto("/docs")
    expect(page.locator("summary code")).to_have_count(len(paths))
    page.get_by_text("/api/knowledge/pair").click()
    expect(page.locator("details[open] pre")).to_contain_text('"probability": number')


def test_views_escape_markup_and_fit_phone_width(page, site):
    page.set_viewport_size({"width": 360, "height": 740})
    for url, selector, text in [
        ("/#/photos", ".card >> nth=1", f"{MARKUP} on {MARKUP} cup"),
        (build_photo_url(site, f"b-{MARKUP}.jpg"), "h1", MARKUP),
        (build_photo_url(site), ".sentence >> nth=2", MARKUP),
        (build_photo_url(site, "c-empty.jpg"), ".scene", "No objects were found"),
        ("/#/knowledge", "table", "captions"),
        ("/#/knowledge?subject=horse", ".diagram >> nth=0", "ride"),
        ("/#/knowledge?subject=man&object=horse", ".bars >> nth=1", MARKUP),
        ("/#/try", ".dropzone", "not stored"),
        ("/#/api", "main", "/api/cypher"),
        ("/#/photos/unknown", ".failure", "No stored photo"),
        ("/#/nowhere", "h1", "Not found"),
        ("/#/cypher?q=MATCH+(o:Object)+RETURN+o.label,o", "td:has-text('<img') >> nth=0", MARKUP),
    ]:
        page.goto(url)
        if "cypher" in url:
            page.get_by_role("button", name="Run").click()
        expect(page.locator(selector)).to_contain_text(text)
        assert page.evaluate("() => document.documentElement.scrollWidth") <= 360, url
        assert page.locator("img[src=x]").count() == 0


def test_special_strings_are_displayed_and_filterable(page, empty_store):
    photos = store_special_strings(empty_store)
    page.set_viewport_size({"width": 360, "height": 740})
    with serve_explorer(empty_store) as url:
        page.goto(url)
        expect(page.locator(".card")).to_have_count(len(SPECIAL_STRINGS))
        without_bidi_controls = [re.sub("[\u202e\u2067]", "", text) for text in SPECIAL_STRINGS]
        assert page.locator(".card p:first-child i").all_text_contents() == without_bidi_controls
        for words in page.locator(".card p:first-child .triplet").all():
            starts = words.evaluate("(all) => [...all.children].map((word) => word.getBoundingClientRect().x)")
            assert starts == sorted(starts)
        for index, (photo, text) in enumerate(zip(photos, SPECIAL_STRINGS, strict=True)):
            # Without the token only the fragment changes, so the page is not reloaded.
            page.goto(f"{url.partition('?')[0]}#/photos/{photo.id}")
            expect(page.locator("dd").last).to_contain_text(f"/photos/{index:02} ")
            expect(page.locator("figcaption")).to_contain_text("file is missing")
            assert text in page.locator(".node").all_text_contents() and text in page.locator("dd").all_text_contents()
            assert page.evaluate("() => document.documentElement.scrollWidth") <= 360, text
        page.goto(url)
        page.get_by_text("Filters").click()
        (field := page.get_by_label("helmet (1=yes)", exact=True)).fill("yes")
        page.get_by_role("button", name="Apply").click()
        expect(page.locator(".card")).to_have_count(1)
        expect(field).to_have_value("yes")


def test_empty_workspace_and_stopped_server_show_hints(page, empty_store):
    with serve_explorer(empty_store) as url:
        page.goto(url)
        expect(page.locator(".notice")).to_contain_text("vrd predict")
        page.get_by_role("link", name="Knowledge").click()
        expect(page.locator(".notice")).to_contain_text("vrd kb ingest")
    page.get_by_role("link", name="Photos").click()
    expect(page.get_by_role("alert")).to_contain_text(re.compile("vrd serve.*Try again"))


def test_another_site_cannot_embed_a_photo(page, site, tmp_path):
    image_url = f"{site.url}api/photos/{site.photos['a-rider.jpg'].id}/picture?token={TOKEN}"
    (tmp_path / "index.html").write_text(f"<img src='{image_url}'><a href='{site.url}'>explorer</a>")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as other_server:
        Thread(target=other_server.handle_request, daemon=True).start()
        page.goto(f"http://127.0.0.1:{other_server.server_port}/")
    assert page.locator("img").evaluate("(image) => [image.complete, image.naturalWidth]") == [True, 0]
    page.get_by_role("link").click()
    expect(page.locator(".card")).to_have_count(24)
