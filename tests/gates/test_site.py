"""The site gate in real Chromium. A browser is slow to start, so one run serves many tests."""

import asyncio
import os
import socket
import struct
import subprocess
from uuid import uuid4

import pytest
from markdown_it import MarkdownIt

from checkrein import ConfigError
from checkrein.kernel.progress import LISTENER

from support.projects import ANA, Project

IMAGE = '<svg xmlns="http://www.w3.org/2000/svg" width="40" height="40"><rect width="40" height="40"/></svg>'
THEME = """
const watcher = new IntersectionObserver(seen => seen.filter(each => each.isIntersecting)
    .forEach(({target}) => setTimeout(() => target.src = target.dataset.src, 50)));
document.querySelectorAll("img.late").forEach(image => watcher.observe(image));
"""
SETTINGS = """
base_url = "https://example.org/blog/"
sources = "posts"
counts = [{ count = ".count", items = "li", within = "section" }]
forbidden = ["TODO", "don't publish"]
"""
HOME = '<a href="/blog/">Home</a>'
AT_HOME = '<a href="/blog/" aria-current="page">Home</a>'
FAR_BELOW = '<div style="height: 6000px"></div>'
EMBEDDED = """\
<script>window.stolen = "a"; document.currentScript.remove()</script>

<span ONCLICK='steal("b")'>Press</span> or [follow](JavaScript:steal("c")).
"""
SHOWN_AS_CODE = '```html\n<script src="/blog/theme.js"></script>\n```\n\n`<b onclick="menu()">` is a handler.\n'


def page(body="", menu=HOME):
    return (
        '<!doctype html><html lang="en"><title>A page</title><meta name="viewport" content="width=device-width">'
        f'<nav onclick="menu()">{menu}</nav><main><h1>A page</h1>{body}</main><script src="/blog/theme.js"></script>'
    )


def sitemap(*paths):
    return f"<urlset>{''.join(f'<url><loc>https://example.org/blog/{path}</loc></url>' for path in paths)}</urlset>"


def build(root, files, settings=""):
    project = Project(root)
    project.write("checkrein.toml", f'[gates.site]\nkind = "site"\nfolder = "out"\n{settings}')
    for name, text in {"out/theme.js": THEME, "out/dot.svg": IMAGE, **files}.items():
        project.write(name, text)
    return project


def check(project):
    [result] = project.load().check_sync(actor=ANA).gates
    return result


@pytest.fixture(scope="module")
def other_origin():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        yield listener


@pytest.fixture(scope="module")
def sound(tmp_path_factory, other_origin):
    other = f"127.0.0.1:{other_origin.getsockname()[1]}"
    home = f"""
        <section><p class="count">2 posts</p><ul><li>One<li>Two<li hidden>Filtered out</ul></section>
        <section><p class="count">No notes yet</p></section>
        <style>@media (width < 600px) {{ .wide {{ display: none }} }}</style><p class="wide">On Mastodon</p>
        <p><a href="café#caf%C3%A9">Clean</a> <a href="https://example.org/blog/old/?a=1#top">Absolute</a>
        <a href="https://example.org/shop/">Beside the site</a> <a href="mailto:ana@example.org">Mail</a></p>
        <img alt="Own" src="https://example.org/blog/dot.svg"><img alt="Foreign" src="http://{other}/dot.svg">
        <script>new WebSocket("ws://{other}/"); fetch("http://{other}/")</script><link rel=preconnect href=//{other}>
        {FAR_BELOW}<img alt="Lazy" loading="lazy" src="dot.svg?1"><img alt="Late" class="late" data-src="dot.svg?2">
    """
    escaped = MarkdownIt("commonmark", {"html": False}).render(EMBEDDED + "\n" + SHOWN_AS_CODE)
    files = {
        "out/index.html": page(home, f'<ul><li aria-current="page">{HOME}<ul><li><a href="café/">Café</a></ul></ul>'),
        "out/café/index.html": page(f'<article id="café">{escaped}</article>'),
        "out/old/index.html": '<meta http-equiv="refresh" content="0; url=../café/">',
        "out/404.html": page('<a href="#end" id="end">Skip</a>'),
        "out/sitemap.xml": sitemap("", "caf%C3%A9/"),
        "out/robots.txt": "\ufeff# All\r\nUSER-AGENT : *\r\n\r\ndisallow:\r\nSitemap: https://example.org/blog/sitemap.xml",
        "posts/café.md": f"---\ndraft: false\n---\n{EMBEDDED}\n{SHOWN_AS_CODE}",
        "posts/soon.md": "---\ndraft: true\n---\n",
        ".checkrein/screenshots/site/earlier/gone.png": "",
    }
    settings = SETTINGS + 'visible = ["h1", ".wide"]\ncontent = "article"\nroute = "/{slug}/"'
    project, lines = build(tmp_path_factory.mktemp("sound"), files, settings), []
    listening = LISTENER.set(lines.append)
    result = check(project)
    LISTENER.reset(listening)
    return project, result, lines


def test_a_sound_site_passes(sound):
    _, result, _ = sound
    assert (result.status, result.findings, result.note) == ("passed", [], "4 pages at phone and desktop sizes")


def test_progress_counts_each_page_at_each_size(sound):
    assert [line.partition(",")[0] for line in sound[2] if " of " in line] == [f"site: {n} of 6" for n in range(1, 7)]


def test_no_connection_reaches_another_origin(sound, other_origin):
    with pytest.raises(BlockingIOError):
        other_origin.accept()


def test_whole_pages_are_pictured_at_both_sizes_in_place_of_earlier_pictures(sound):
    project, result, _ = sound
    saved = {project.root / path for path in result.screenshots}
    assert set(project.root.rglob("*.png")) == saved
    sizes = [struct.unpack(">II", path.read_bytes()[16:24]) for path in saved]
    assert sorted(width for width, _ in sizes) == [390] * 3 + [1280] * 3
    assert sum(height > 6000 for _, height in sizes) == 2


def test_an_unchanged_site_is_not_opened_again(sound):
    again = check(sound[0])
    assert (again.cached, again.screenshots) == (True, sound[1].screenshots)


def test_a_screenshot_that_times_out_is_no_fault_of_the_page(tmp_path, monkeypatch):
    monkeypatch.setattr("checkrein.gates.site.browser.SCREENSHOT_PATIENCE_MS", 1)
    result = check(build(tmp_path, {"out/404.html": page(FAR_BELOW, menu="").replace("/blog", "")}))
    assert (result.status, result.findings, result.screenshots) == ("passed", [], [])
    assert "could not take a screenshot of 404.html" in result.note


FAULTS = [
    ("accessibility", "out/index.html", "(heading-order): h3"),
    ("accessibility", "out/index.html", "(image-alt)"),
    ("aria-current", "out/index.html", 'link to this page, "/blog/", lacks'),
    ("aria-current", "out/post/index.html", 'marks "/blog/", another page'),
    ("link", "out/index.html", '"gone/" leads to nothing'),
    ("link", "out/index.html", '"/post/" leads to nothing'),
    ("link", "out/index.html", '"https://example.org/blog/Post/" leads to nothing'),
    ("link", "out/moved.html", '"nowhere/" leads to nothing'),
    ("link", "out/404.html", '"dot.svg" leads to nothing'),
    ("link", "out/sitemap.xml", "/blog/later/"),
    ("fragment", "out/index.html", '"post/#absent"'),
    ("count", "out/index.html", 'shows 1,002, but "li" lists 1'),
    ("collapsed", "out/index.html", '".flat" has collapsed to zero height at phone size'),
    ("collapsed", "out/index.html", '".clipped" has collapsed to zero height'),
    ("collapsed", "out/index.html", '".gone" is hidden at every size'),
    ("image", "out/index.html", '"missing.png" never loads'),
    ("image", "out/index.html", '"dot.svg?unwatched" never loads'),
    ("forbidden", "out/index.html", '"TODO"'),
    ("forbidden", "out/index.html", '"don\'t publish"'),
    ("embedded-script", "out/post/index.html", 'the script "window.stolen'),
    ("embedded-script", "out/post/index.html", 'onclick "steal("b")" from posts/post.md'),
    ("embedded-script", "out/post/index.html", 'the link "JavaScript:steal'),
    ("embedded-script", "out/post/index.html", 'onfocus "steal(4)" from posts/post.md'),
    ("embedded-script", "out/post/index.html", 'onblur "steal(5)" from posts/post.md'),
    ("embedded-script", "out/post/index.html", 'oncopy "rewritten()" inside "article"'),
    ("draft", "out/post/index.html", "the draft posts/2026-01-02-Post.MD has a route"),
    ("draft", "out/sitemap.xml", "the draft posts/next/index.md has a sitemap entry"),
    ("source", "posts/unclosed.md", "never ends"),
    ("robots", "out/robots.txt", "Allow comes before any User-agent"),
    ("robots", "out/robots.txt", '"Disalow" is not a recognised directive; did you mean "disallow"?'),
    ("robots", "out/robots.txt", '"no robots please" is not a directive'),
    ("selector", None, '".renamed" matches on no page'),
    ("page", "out/leaves.html", "could not be checked"),
]


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    home = f"""
        <h3>Skips a level</h3><img src="dot.svg">
        <p><a href="gone/">A</a> <a href="/post/">B</a> <a href="https://example.org/blog/Post/">C</a>
        <a href="post/#absent">D</a></p>
        <section><p class="count">1,002 posts</p><ul><li>One</ul></section>
        <style>@media (width < 600px) {{ .flat {{ height: 0 }} }}</style><p class="flat">Flat</p>
        <div style="height: 0; overflow: hidden"><p class="clipped">Clipped</p></div><p class="gone" hidden>Gone</p>
        <!-- todo: ask Bo --><p>Don&rsquo;t\n<em>publish</em></p>
        {FAR_BELOW}<img alt="A" loading="lazy" src="missing.png"><img alt="B" data-src="dot.svg?unwatched">
    """
    careless = MarkdownIt()
    careless.validateLink = lambda url: True
    others = '<i onfocus="steal(4)">A</i><i onblur="steal(5)">B</i><article><i oncopy="rewritten()">C</i></article>'
    files = {
        "out/index.html": page(home),
        "out/post/index.html": page(careless.render(EMBEDDED) + others, AT_HOME),
        "out/moved.html": '<meta http-equiv="Refresh" content="0;URL=\'nowhere/\'">',
        "out/leaves.html": page('<script>location.replace("about:blank")</script>'),
        "out/404.html": page('<a href="dot.svg">Relative</a>'),
        "out/sitemap.xml": sitemap("later/"),
        "out/robots.txt": "Allow: /\nUser-agent: *\nDisalow: /\nno robots please\n",
        "posts/post.md": f'---\nslug: a\ntitle: <i onblur="steal(5)">B</i>\n---\n{EMBEDDED}*A*{{: onfocus="steal(4)"}}',
        "posts/2026-01-02-Post.MD": '\ufeff---\r\nDraft: "Yes"\r\n---\r\n',
        "posts/next/index.md": '\n+++\ndraft = true\nslug = "later"\n+++\n',
        "posts/unclosed.md": "---\ndraft: true\n",
    }
    settings = SETTINGS + 'visible = [".flat", ".clipped", ".gone", ".renamed"]\ncontent = "article"'
    return check(build(tmp_path_factory.mktemp("faulty"), files, settings))


def is_fault(finding, name, file, words):
    return (finding.check, finding.file) == (name, file) and words in finding.message


@pytest.mark.parametrize(("name", "file", "words"), FAULTS)
def test_each_fault_is_found_once_for_both_sizes(faulty, name, file, words):
    assert sum(is_fault(finding, name, file, words) for finding in faulty.findings) == 1, faulty.findings


def test_a_faulty_site_fails_for_its_faults_and_nothing_else(faulty):
    assert faulty.status == "failed"
    assert [finding for finding in faulty.findings if not any(is_fault(finding, *fault) for fault in FAULTS)] == []


def test_a_missing_404_page_and_settings_that_match_nothing_are_no_pass(tmp_path):
    settings = SETTINGS + 'route = "/posts/*/{slug}"\nnavigation = ".menu"\naxe_ignore = "heading-order"'
    files = {"out/index.html": page("<h3>Skips a level</h3>"), "posts/first.md": "No front matter."}
    result = check(build(tmp_path, files, settings))
    assert sorted(finding.check for finding in result.findings) == ["draft", "not-found", "selector", "selector"]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ('pages = "*.htm"', "no page in out matches *.htm"),
        ('sources = "posts"', "no file matches posts"),
        ('visible = "li["', '"li[" is not a CSS selector'),
        ('axe_ignore = "colour-contrast"', 'did you mean "color-contrast"?'),
    ],
)
def test_a_gate_that_can_check_nothing_is_broken(tmp_path, settings, words):
    result = check(build(tmp_path, {"out/index.html": page()}, settings))
    assert result.status == "broken"
    assert words in result.findings[0].message


def test_a_missing_browser_is_broken_and_says_what_to_do(tmp_path, monkeypatch):
    monkeypatch.setenv("CHECKREIN_CHROMIUM", str(tmp_path / "absent"))
    result = check(build(tmp_path, {"out/index.html": page()}))
    assert result.status == "broken"
    assert "give the path of Chromium" in result.findings[0].message


@pytest.mark.parametrize("setting", ['base_url = "example.org"', 'route = "/posts/"', 'forbidden = [" "]'])
def test_a_setting_that_cannot_work_is_refused(tmp_path, setting):
    with pytest.raises(ConfigError, match=setting.split()[0]):
        build(tmp_path, {}, setting).load()


def browsers_with(word):
    """The live processes whose command line holds the word."""
    return [
        line for line in subprocess.check_output(["ps", "-Aww", "-o", "args"], text=True).splitlines() if word in line
    ]


async def test_a_check_that_is_cut_short_leaves_no_browser(tmp_path, monkeypatch):
    """A timeout reaches a gate as this cancellation. The profile's folder marks the processes of this one browser."""
    scratch = tmp_path.parent / uuid4().hex[:8]
    scratch.mkdir()
    monkeypatch.setenv("TMPDIR", os.fspath(scratch))
    project = build(tmp_path, {"out/a.html": page(), "out/b.html": page("<script>for (;;);</script>")})
    working = asyncio.Event()
    LISTENER.set(lambda line: " of " in line and working.set())
    checking = asyncio.create_task(project.load().check(actor=ANA))
    await asyncio.wait_for(working.wait(), 120)
    assert browsers_with(str(scratch))
    checking.cancel()
    await asyncio.wait([checking])
    assert browsers_with(str(scratch)) == []
