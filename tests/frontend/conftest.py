import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from edgesmith_backend.ui import STATIC
from tests.support.server import running_server
from tests.workers.calls import CACHED_BYTECODE

# Long enough for a first compile, which also warms the C toolchain, on a busy machine.
PATIENCE_MS = 60_000


# Playwright keeps an event loop running in this thread, so it must not outlive these tests.
@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if chromium is None:
        pytest.skip("no chromium on PATH")
    assert (STATIC / "index.html").is_file(), 'The UI is not built. Run "make ui".'
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with running_server(tmp_path_factory.mktemp("studio"), variables=CACHED_BYTECODE) as server:
        yield server


@pytest.fixture
def console_errors():
    """The test fails if any are left here at its end."""
    errors = []
    yield errors
    assert errors == []


@pytest.fixture
def page(browser, server, console_errors):
    """A tab that has not signed in. It may ask nothing of any host but the server."""
    # Without a GPU, a turning spinner takes processor time from the job that it waits for.
    context = browser.new_context(
        viewport={"width": 1440, "height": 900}, base_url=server.url, reduced_motion="reduce"
    )
    context.set_default_timeout(PATIENCE_MS)
    urls = []
    context.grant_permissions(["clipboard-read", "clipboard-write"])
    context.on("request", lambda request: urls.append(request.url.removeprefix("blob:")))
    context.on("console", lambda message: message.type == "error" and console_errors.append(message.text))
    context.on("weberror", lambda error: console_errors.append(str(error.error)))
    yield context.new_page()
    context.close()
    assert [url for url in urls if not url.startswith(server.url)] == []
