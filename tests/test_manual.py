import re
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from markdown_it import MarkdownIt

from scripts import build_cli_reference

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("vrd/**/*.md")]
SOURCE_PATTERNS = ["*.toml", "*.yaml", "benchmarks/**/*.py", "scripts/*.py", "vrd/**/*.py", "vrd/**/*.js"]


def parse_page(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text(encoding="utf-8"))


def list_anchors(page):
    """The anchors that GitHub generates for the headings."""
    tokens = parse_page(page)
    headings = [tokens[index + 1].content for index, token in enumerate(tokens) if token.type == "heading_open"]
    return [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings]


def list_links(page):
    tokens = [token for block in parse_page(page) for token in [block, *(block.children or ())]]
    html = "".join(token.content for token in tokens if token.type.startswith("html"))
    links = [token.attrGet("href") or token.attrGet("src") for token in tokens]
    return [*filter(None, links), *re.findall(r'(?:href|src)="(.*?)"', html)]


def is_resolvable(link, page):
    url = urlsplit(link)
    target = page.parent / url.path if url.path else page
    return bool(url.scheme) or (target.exists() and (not url.fragment or url.fragment in list_anchors(target)))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_relative_links_and_anchors_resolve(page):
    assert [link for link in list_links(page) if not is_resolvable(link, page)] == []


def test_readme_links_to_every_page():
    pages = {f"docs/{page.name}" for page in ROOT.glob("docs/*.md")}
    assert pages and pages <= set(list_links(ROOT / "README.md"))


def test_pages_cited_in_source_exist():
    source = "\n".join(file.read_text(encoding="utf-8") for pattern in SOURCE_PATTERNS for file in ROOT.glob(pattern))
    links = re.findall(r"docs/[\w-]+\.md(?:#[\w-]+)?", source)
    assert links
    assert [link for link in links if not is_resolvable(link, ROOT / "README.md")] == []


def test_cli_reference_is_current():
    page = build_cli_reference.PAGE.read_text(encoding="utf-8")
    assert page == build_cli_reference.build_page(), "run `python scripts/build_cli_reference.py`"
