"""Workspace data is served only with the access token."""

import re
import webbrowser
from pathlib import Path
from queue import Queue

import pytest
from playwright.sync_api import expect

from tests.web.workspaces import TOKEN
from vrd.web.authentication import choose_token
from vrd.web.server import open_in_browser


@pytest.fixture
def anonymous_client(create_client, empty_store):
    client = create_client(empty_store)
    del client.headers["Authorization"]
    return client


@pytest.fixture
def new_profile(browser, site):
    with browser.new_context(base_url=site.url) as context:
        expect.set_options(timeout=30_000)
        yield context


def test_every_api_route_requires_token(anonymous_client):
    paths = anonymous_client.get("/openapi.json").json()["paths"]
    assert len(paths) > 8
    for path, operations in paths.items():
        for method, operation in operations.items():
            response = anonymous_client.request(method, re.sub(r"\{.*?\}", "1", path))
            assert (response.status_code, response.headers["www-authenticate"]) == (401, "Bearer"), path
            assert operation["security"] == [{"HTTPBearer": []}]


@pytest.mark.parametrize(
    ("authorization", "query", "expected_status"),
    [
        (f"Bearer {TOKEN}", "", 200),
        (f"token {TOKEN}", "", 200),
        ("", f"token={TOKEN}", 200),
        ("Basic cHJveHk6bG9naW4=", f"token={TOKEN}", 200),
        (f"Bearer {TOKEN[:-1]}", "", 401),
        ("Bearer", "", 401),
        ("", "token=", 401),
        ("", "token=caf%C3%A9%FF", 401),
    ],
)
def test_token_in_header_or_query(anonymous_client, authorization, query, expected_status):
    response = anonymous_client.get(f"/api/photos?{query}", headers={"Authorization": authorization})
    assert response.status_code == expected_status


def test_token_is_random_unless_configured(vrd, monkeypatch):
    assert choose_token() != choose_token()
    monkeypatch.setenv("VRD_EXPLORER_TOKEN", TOKEN)
    assert choose_token() == TOKEN
    monkeypatch.setenv("VRD_EXPLORER_TOKEN", "short")
    outcome = vrd("serve", "--port", 0)
    assert (outcome.status, outcome.out) == (1, "") and "at least 16 characters" in outcome.err


def test_page_needs_printed_url_once(new_profile, site):
    page = new_profile.new_page()
    page.goto("/")
    expect(page.get_by_role("alert")).to_contain_text("open the URL that vrd serve printed")
    page.goto(f"/?token={TOKEN}#/photos?q=horse")
    expect(page.locator(".card img").first).to_have_js_property("naturalWidth", 400)
    assert page.url == f"{site.url}#/photos?q=horse" and new_profile.cookies() == []
    other_tab = new_profile.new_page()
    other_tab.goto("/docs")
    other_tab.get_by_text("/api/limits").click()
    other_tab.get_by_role("link", name="View the response").click()
    expect(other_tab.locator("body")).to_contain_text("upload_bytes")


def test_browser_is_launched_without_token_in_arguments(new_profile, site, monkeypatch):
    arguments, page = Queue(), new_profile.new_page()
    monkeypatch.setenv("DISPLAY", ":0")
    monkeypatch.setattr(webbrowser, "open", arguments.put)
    with open_in_browser(f"{site.url}?token={TOKEN}"):
        uri = arguments.get(timeout=30)
        assert TOKEN not in uri and Path.from_uri(uri).parent.stat().st_mode & 0o077 == 0
        page.goto(uri, wait_until="commit")
        expect(page.locator(".card")).to_have_count(24)
    assert not Path.from_uri(uri).exists()
