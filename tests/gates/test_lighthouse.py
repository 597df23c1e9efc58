"""The lighthouse gate. Exact scores, which no real run can be made to give, come from a scripted program."""

import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

PAGE = """<!doctype html><html lang="en"><meta name="viewport" content="width=device-width">
<title>A page</title><meta name="description" content="A page to measure."><link rel="icon" href="data:,">
<main><h1>A page</h1><p>{text}</p></main>{more}</html>"""
SHIFT = "<script>onload = () => setTimeout(() => document.querySelector('h1').style.height = '400px', 600)</script>"

SCRIPTED = """
import json, sys
from pathlib import Path

here = Path(__file__).parent
run, *later = json.loads((here / "runs.json").read_text())
(here / "runs.json").write_text(json.dumps(later))
categories = ("performance", "accessibility", "best-practices", "seo")
report = {
    "lighthouseVersion": "12.0.0",
    "runWarnings": [],
    "categories": {name: {"score": run.get(name, 1), "auditRefs": []} for name in categories},
    "audits": {
        "largest-contentful-paint": {"numericValue": run.get("lcp", 900)},
        "cumulative-layout-shift": {"numericValue": run.get("cls", 0)},
    },
}
[path] = [word.partition("=")[2] for word in sys.argv if word.startswith("--output-path=")]
Path(path).write_text(run.get("text", json.dumps(report)))
"""


def configure(project, settings="", more=""):
    project.write("site/index.html", PAGE.format(text="Some words to read. " * 80, more=more))
    project.config.write_text(f'[gates.speed]\nkind = "lighthouse"\nfolder = "site"\n{settings}\n')


def scripted(project, *runs, settings=""):
    configure(project, f"samples = {len(runs)}\n{settings}")
    project.write("node_modules/.bin/lighthouse", f"#!{sys.executable}{SCRIPTED}").chmod(0o755)
    project.write("node_modules/.bin/runs.json", runs)
    return project.cli("check", "--json")


def faults(result):
    return {finding["check"]: finding["informs"] for finding in result["findings"]}


@pytest.fixture
def other_host():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.asked.append(self.path)
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked = []
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_sound_page_passes_real_lighthouse_under_its_base_path_and_reaches_no_other_host(project, other_host):
    beacon = f'<script>fetch("http://localhost:{other_host.server_port}/count").catch(() => {{}})</script>'
    configure(project, 'base_url = "https://example.org/blog/"\nlcp_ms = 1', beacon)
    ran = project.cli("check", "--json")
    assert (ran.code, ran.one["status"]) == (0, "passed"), ran.out
    assert ran.one["note"].startswith("1 page, Lighthouse 12.")
    assert ran.one["samples"]["accessibility of /blog/"] == [1]
    assert faults(ran.one)["lcp"] is True
    assert other_host.asked == []
    assert project.cli("check", "--json").one["cached"]


def test_real_lighthouse_refuses_a_layout_shift_and_names_the_audit_behind_a_low_score(project):
    configure(project, "floors = { accessibility = 1 }", SHIFT + '<input type="text">')
    ran = project.cli("check", "--json")
    assert (ran.code, ran.one["status"]) == (1, "failed"), ran.out
    assert faults(ran.one).items() >= {"cls": False, "accessibility": False, "label": True}.items()
    assert {finding["file"] for finding in ran.one["findings"]} == {"site/index.html"}


def test_a_page_that_real_lighthouse_cannot_score_breaks_the_gate(project):
    configure(project, 'pages = "notes.txt"')
    project.write("site/notes.txt", "Not a page.")
    result = project.cli("check", "--json").one
    assert result["status"] == "broken"
    assert "no score for /notes.txt" in result["findings"][0]["message"]
    assert "not HTML" in result["findings"][0]["message"]


def test_the_median_is_judged_and_every_sample_shown(project):
    ran = scripted(project, {"seo": 0.72}, {"seo": 0.91}, {"seo": 0.88})
    assert ran.code == 1
    assert ran.one["findings"][0]["message"] == "seo of / is 0.88 (the median of 0.72, 0.91, 0.88); at least 0.9"
    assert ran.one["samples"]["seo of /"] == [0.72, 0.91, 0.88]


@pytest.mark.parametrize(
    ("run", "settings", "status", "found"),
    [
        ({"performance": 0.9, "seo": 0.9, "lcp": 2500, "cls": 0.1}, "timing_blocks = true", "passed", {}),
        ({"performance": 0.5, "lcp": 2501}, "", "passed", {"performance": True, "lcp": True}),
        ({"performance": 0.5, "lcp": 2501}, "timing_blocks = true", "failed", {"performance": False, "lcp": False}),
        ({"cls": 0.101}, "", "failed", {"cls": False}),
        ({"best-practices": 0.8, "seo": 0.8}, "floors = { best-practices = 0.8 }", "failed", {"seo": False}),
    ],
)
def test_bounds_are_inclusive_and_timing_only_informs_unless_told(project, run, settings, status, found):
    result = scripted(project, run, settings=settings).one
    assert (result["status"], faults(result)) == (status, found)


@pytest.mark.parametrize("run", [{"seo": None}, {"performance": None}, {"lcp": None}, {"cls": None}, {"text": "{"}])
def test_one_run_with_no_score_is_no_pass(project, run):
    ran = scripted(project, {}, run, {})
    assert (ran.code, ran.one["status"]) == (1, "broken")
    assert "no score is no pass" in ran.one["findings"][0]["message"]


def test_every_spelling_of_a_page_is_one_page(project):
    project.write("site/a b/index.html", "A page")
    ran = scripted(project, {}, settings='pages = ["/a b/", "a b", "./a b/index.html", "/a%20b/"]')
    assert (ran.one["status"], ran.one["note"][:7]) == ("passed", "1 page,")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ('pages = ["/abut/"]', 'no page /abut/; did you mean "/about/"?'),
        ('program = "tools/lighthouse"', "program is tools/lighthouse, which is not a program"),
    ],
)
def test_a_missing_page_or_program_breaks_the_gate(project, settings, message):
    configure(project, settings)
    project.write("site/about/index.html", "A page")
    result = project.cli("check", "--json").one
    assert result["status"] == "broken"
    assert message in result["findings"][0]["message"]


def test_doctor_says_how_to_install_lighthouse(project, monkeypatch):
    configure(project)
    monkeypatch.setenv("PATH", str(project.root))
    monkeypatch.setattr(sys, "executable", str(Path(project.root, "python")))
    ran = project.cli("doctor", "--json")
    assert ran.code != 0
    assert "npm install --global lighthouse@12" in ran.out


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("floors = { seo = 90 }", "write 0.9"),
        ("floors = { best_practice = 1 }", "best-practices"),
        ("pages = []", "pages"),
    ],
)
def test_a_wrong_setting_is_refused_with_its_remedy(project, settings, message):
    configure(project, settings)
    ran = project.cli("check")
    assert ran.code == 2
    assert message in ran.err
