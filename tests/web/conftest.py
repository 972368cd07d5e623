import shutil
from typing import NamedTuple

import pytest
from fastapi.testclient import TestClient

from tests.web.workspaces import AUTHORIZATION, TOKEN, populate_workspace, serve_explorer
from vrd.settings import Settings
from vrd.store import Store
from vrd.web.app import create_app

CHROMIUM_ARGUMENTS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
]


class PopulatedWorkspace(NamedTuple):
    store: Store
    photos: dict


class Site(NamedTuple):
    url: str
    photos: dict


@pytest.fixture
def create_client():
    return lambda store, **options: TestClient(
        create_app(store, TOKEN, **options), base_url="http://127.0.0.1:8765", headers=AUTHORIZATION
    )


@pytest.fixture
def empty_store():
    """An embedded store whose workspace does not exist yet."""
    with Store(Settings.from_environment()) as store:
        yield store


@pytest.fixture(scope="session")
def shared_workspace(tmp_path_factory):
    """A populated workspace with embedded stores, which no test changes."""
    directory = tmp_path_factory.mktemp("explorer")
    with Store(Settings(directory / "workspace")) as store:
        yield PopulatedWorkspace(store, populate_workspace(store, directory / "files"))


@pytest.fixture
def populated_workspace(request, setup, tmp_path):
    """The servers are emptied before each test, so only the embedded workspace can be shared."""
    if setup == "embedded":
        return request.getfixturevalue("shared_workspace")
    store = request.getfixturevalue("store")
    return PopulatedWorkspace(store, populate_workspace(store, tmp_path / "files"))


@pytest.fixture
def photos(populated_workspace):
    return populated_workspace.photos


@pytest.fixture
def client(create_client, populated_workspace):
    return create_client(populated_workspace.store)


@pytest.fixture(scope="module")
def site(shared_workspace):
    """A real server for the shared workspace."""
    with serve_explorer(shared_workspace.store) as url:
        yield Site(url.partition("?")[0], shared_workspace.photos)


@pytest.fixture(scope="module")
def browser(request):
    from playwright.sync_api import sync_playwright

    executable = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if not executable:
        (pytest.fail if request.config.getoption("--require-servers") else pytest.skip)("no chromium on PATH")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=executable, args=CHROMIUM_ARGUMENTS) as chromium,
    ):
        yield chromium


@pytest.fixture
def page(browser, site):
    """A tab that fails its test on a script error, a Content-Security-Policy violation or a request to another host."""
    from playwright.sync_api import expect

    expect.set_options(timeout=30_000)
    errors = []
    storage_state = {
        "origins": [{"origin": site.url.rstrip("/"), "localStorage": [{"name": "vrd-token", "value": TOKEN}]}]
    }
    viewport = {"width": 1280, "height": 900}
    with browser.new_context(base_url=site.url, viewport=viewport, storage_state=storage_state) as context:
        tab = context.new_page()
        tab.on("pageerror", errors.append)
        tab.on("console", lambda m: m.type == "error" and "Failed to load" not in m.text and errors.append(m.text))
        tab.on("request", lambda r: r.url.startswith(("http://127.0.0.1:", "data:")) or errors.append(r.url))
        yield tab
    assert not errors
