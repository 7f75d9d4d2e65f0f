import os
import shutil

import pytest


@pytest.fixture(scope="module")
def browser():
    """Real Chromium. With REQUIRE_BROWSER=1, as in CI, its absence is a failure and no skip."""
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        stop = pytest.fail if os.environ.get("REQUIRE_BROWSER") == "1" else pytest.skip
        stop("There is no chromium on the PATH. On Debian: apt-get install chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)
