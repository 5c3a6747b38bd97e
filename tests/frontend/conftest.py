"""One server and one tab serve all these tests. Playwright keeps an event loop running, so none outlives them."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from edgesmith_backend.ui import STATIC
from tests.support.server import running_server
from tests.workers.calls import CACHED_BYTECODE

# Long enough for a first build on every target, which also warms the toolchains, on a busy machine.
PATIENCE_MS = 240_000
# It beeps, and needs no permission.
FAKE_MICROPHONE = ["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    with running_server(tmp_path_factory.mktemp("studio"), variables=CACHED_BYTECODE) as server:
        yield server


@pytest.fixture(scope="package")
def browser():
    # The shell has no window to draw, and so takes less processor time.
    chromium = shutil.which("chromium-headless-shell") or shutil.which("chromium")
    if chromium is None:
        pytest.skip("no chromium on PATH")
    assert (STATIC / "index.html").is_file(), 'The UI is not built. Run "make ui".'
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=FAKE_MICROPHONE)
        yield browser
        browser.close()


@pytest.fixture(scope="package")
def tab(browser, server):
    return new_tab(browser, server)


def new_tab(browser, server):
    # Without a GPU, a turning spinner takes processor time from the job that it waits for.
    context = browser.new_context(
        viewport={"width": 1440, "height": 900},
        base_url=server.url,
        reduced_motion="reduce",
        permissions=["clipboard-read", "clipboard-write"],
    )
    context.set_default_timeout(PATIENCE_MS)
    return context.new_page()


@pytest.fixture
def console_errors():
    """The test fails if any are left here at its end."""
    errors = []
    yield errors
    assert errors == []


@pytest.fixture
def page(tab, server, console_errors):
    """The tab, not signed in. It may ask nothing of any host but the server."""
    urls = []
    listeners = {
        "request": lambda request: urls.append(request.url.removeprefix("blob:")),
        "console": lambda message: message.type == "error" and console_errors.append(message.text),
        "weberror": lambda error: console_errors.append(str(error.error)),
    }
    for event, listener in listeners.items():
        tab.context.on(event, listener)
    yield tab
    tab.evaluate("localStorage.clear()")
    tab.goto("about:blank")
    tab.context.clear_cookies()
    for event, listener in listeners.items():
        tab.context.remove_listener(event, listener)
    assert [url for url in urls if not url.startswith(server.url)] == []
