"""The manual builds into a site that stands alone, can be searched, and passes the site gate."""

import re
import shutil
import subprocess
import sys
import threading
import tomllib
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from docs.manual import PAGES
from playwright.sync_api import sync_playwright

from checkrein.files.chromium import find_chromium

from support.projects import ROOT, Project

# Between them: a picture, tables, code with file names, and each template. `make check-site` opens every page.
OPENED = {"index.html", "docs/tutorial-coding/index.html", "search.html", "404.html"}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The build is strict, so it fails on a broken link or anchor in any page."""
    folder = tmp_path_factory.mktemp("site")
    subprocess.run([sys.executable, "-m", "mkdocs", "build", "--site-dir", folder], cwd=ROOT, check=True)
    return folder


def test_the_readmes_table_which_is_the_navigation_lists_each_page_once(site):
    menu = re.search(r'<nav id="all-pages".*?</nav>', (site / "index.html").read_text(), re.DOTALL)[0]
    pages = [re.sub(r"(/README)?\.md$", "/", str(page.relative_to(ROOT))) for page in PAGES[1:]]
    assert sorted(re.findall(r'href="(.*?)"', menu)) == sorted(pages)


def test_no_page_loads_anything_from_another_host(site):
    loaded = {
        address
        for page in site.rglob("*.html")
        for address in re.findall(r'<(?!a )\w+ [^>]*\b(?:src|href)="(.*?)"', page.read_text())
    }
    assert "style.css" in loaded
    assert not [address for address in loaded if "//" in address]
    assert not [file for file in [*site.rglob("*.css"), *site.rglob("*.js")] if "://" in file.read_text()]


def test_every_fence_became_a_block_of_code(site):
    assert not [page for page in site.rglob("*.html") if re.search(r"<p>(```|<code>\w+ run\n)", page.read_text())]


def test_the_site_passes_the_site_gate(site, tmp_path):
    gate = tomllib.loads((ROOT / "site.toml").read_text())["gates"]["site"]
    copy = shutil.copytree(site, tmp_path / gate["folder"])
    for page in copy.rglob("*.html"):
        if str(page.relative_to(copy)) not in OPENED:
            # The gate does not open a redirect, and links to it still resolve.
            page.write_text(page.read_text().replace("<head>", '<head><meta http-equiv="refresh" content="0; url=/">'))
    project = Project(tmp_path)
    project.write("checkrein.toml", (ROOT / "site.toml").read_text().replace("mkdocs build --quiet", "true"))
    ran = project.cli("check")
    assert ran.code == 0, ran.out


def test_search_leads_from_any_page_to_the_section_that_has_the_words(site):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=site)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            with sync_playwright() as playwright:
                page = playwright.chromium.launch(executable_path=find_chromium()).new_page()
                page.goto(f"http://127.0.0.1:{server.server_port}/docs/rules/")
                page.get_by_role("searchbox").fill("Standing --always")
                page.keyboard.press("Enter")
                page.locator("#search-results a").first.click()
                page.wait_for_url("**/#standing-approvals")
                assert page.locator("#standing-approvals").is_visible()
        finally:
            server.shutdown()
