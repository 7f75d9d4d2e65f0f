"""Real browsers. With REQUIRE_BROWSER=1, as in CI, a missing one is a failure and no skip."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time

import pytest

CHROMIUM_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-sync"]  # besides Playwright's own
JUPYTERLAB_FLAGS = [
    "--no-browser",
    "--allow-root",
    "--ip=127.0.0.1",
    "--port=0",
    "--expose-app-in-browser",
    "--LabApp.extension_manager=readonly",  # these two keep it off the network
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
]
KERNEL_IS_READY = """() => {
    const notebook = window.jupyterapp?.shell.currentWidget;
    return notebook?.isRevealed && notebook.sessionContext.session?.kernel?.status === "idle"
        && jupyterapp.commands.isEnabled("notebook:run-all-cells");
}"""


def find_program(*names):
    for name in names:
        if path := shutil.which(name):
            return path
    stop = pytest.fail if os.environ.get("REQUIRE_BROWSER") == "1" else pytest.skip
    stop(f"There is no {names[0]} on the PATH. On Debian: apt-get install {names[0]}")


def as_file(content, folder):
    """The address of a file that holds some HTML, or whatever `content.save` writes."""
    file = folder / f"page{len(list(folder.glob('page*.html')))}.html"
    if isinstance(content, str):
        file.write_text(f"<!DOCTYPE html><meta charset='utf-8'>{content}", encoding="utf-8")
    else:
        content.save(file)
    return file.as_uri()


@pytest.fixture(scope="module")
def browser():
    """Chromium, driven by Playwright."""
    path = find_program("chromium", "chromium-browser")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=CHROMIUM_FLAGS)


@pytest.fixture(scope="module")
def tabs():
    """One tab for each kind of device, because a new one is slow to open."""
    return {}


@pytest.fixture
def visit(browser, tabs, tmp_path):
    """Opens a page in Chromium. Any console message, error or request fails the test."""
    noise, opened, heard = [], set(), set()
    events = ("console", "pageerror", "request")

    def hear(event):
        url = getattr(event, "url", "")
        if url.split("#")[0] not in opened and not url.startswith("blob:"):
            noise.append(event)

    def open_page(content, size=(1600, 900), theme="light", touch=False):
        if touch not in tabs:
            tabs[touch] = browser.new_page(offline=True, has_touch=touch, is_mobile=touch)
        tab = tabs[touch]
        if tab not in heard:
            heard.add(tab)
            for event in events:
                tab.on(event, hear)
        tab.set_viewport_size({"width": size[0], "height": size[1]})
        tab.emulate_media(color_scheme=theme)
        opened.add(address := as_file(content, tmp_path))
        tab.goto(address)
        return tab

    yield open_page
    for tab in heard:
        for event in events:
            tab.remove_listener(event, hear)
    assert noise == []


@pytest.fixture
def visit_in_firefox(tmp_path):
    """Opens a page in Firefox, and returns the `Marionette` that drives it."""
    path = find_program("firefox-esr", "firefox")
    from marionette_driver.marionette import Marionette

    offline = {"network.dns.disabled": True}
    log = str(tmp_path / "firefox.log")
    firefox = Marionette(bin=path, port=0, headless=True, prefs=offline, gecko_log=log)
    firefox.start_session()

    def open_page(content):
        firefox.navigate(as_file(content, tmp_path))
        return firefox

    yield open_page
    firefox.quit(in_app=False)
    firefox.cleanup()


@pytest.fixture
def run_in_jupyterlab(browser, tmp_path):
    """Runs cells of code in a live JupyterLab, and returns Chromium's tab. Call it once."""
    import nbformat

    folders = ("CONFIG", "DATA", "RUNTIME")
    environment = {f"JUPYTER_{name}_DIR": str(tmp_path / name) for name in folders}
    environment |= {"JUPYTER_TOKEN": secrets.token_hex(), "IPYTHONDIR": str(tmp_path / "ipython")}
    command = [sys.executable, "-m", "jupyterlab", *JUPYTERLAB_FLAGS]
    server = subprocess.Popen(command, cwd=tmp_path, env=os.environ | environment)
    tab = browser.new_page(viewport={"width": 1366, "height": 900})
    tab.set_default_timeout(120_000)

    def run(*cells):
        notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
        notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
        nbformat.write(notebook, tmp_path / "test.ipynb")
        deadline = time.monotonic() + 120
        while not list(tmp_path.glob("RUNTIME/jpserver-*-open.html")):  # it is written last
            assert server.poll() is None and time.monotonic() < deadline, "JupyterLab did not start"
            time.sleep(0.1)
        info = json.loads(next(tmp_path.glob("RUNTIME/jpserver-*.json")).read_text())
        tab.goto(f"{info['url']}lab/tree/test.ipynb?token={info['token']}")
        tab.wait_for_function(KERNEL_IS_READY)
        tab.evaluate("jupyterapp.commands.execute('notebook:run-all-cells')")
        return tab

    yield run
    tab.close()
    server.terminate()
    server.wait()


@pytest.fixture
def xelatex():
    """Typesets a file in its own folder, and returns the log. An error fails the test."""
    if not shutil.which("xelatex") and not os.environ.get("REQUIRE_LATEX"):
        pytest.skip("There is no xelatex on the PATH. On Debian: apt-get install texlive-xetex")

    def typeset(file):
        command = ["xelatex", "-halt-on-error", "-interaction=nonstopmode", "-no-pdf", file.name]
        run = subprocess.run(command, cwd=file.parent, capture_output=True, text=True)
        assert run.returncode == 0, run.stdout
        return run.stdout

    return typeset
