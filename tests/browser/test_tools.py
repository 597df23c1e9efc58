"""Each tool in real Chromium. A test makes many steps, since a browser is slow to start."""

import base64
import subprocess
import sys

import pytest

from checkrein.config.tools import ToolError
from checkrein.tools.browser import addresses, folder

from support.browsing import Site, Surfer, browse, click, go_to, on, ref_of, step, told, type_in
from support.projects import ANA

WIDGETS = """<title>Widgets</title><p id=out>Nothing yet.</p>
<script>
  const say = text => top.document.getElementById("out").textContent = text;
  customElements.define("x-card", class extends HTMLElement { connectedCallback() {
    this.attachShadow({mode: "open"}).innerHTML = `<button onclick="say('Shadow pressed.')">In shadow</button>`;
  }});
  onkeydown = event => { if (event.key === "Escape") say("Escaped.") };
</script>
<x-card></x-card><iframe src=/inner></iframe>
<button onclick="fetch('/late').then(r => r.text()).then(say)">Load</button>
<button onclick="setTimeout(() => say('Ripe.'), 300)">Ripen</button>
<button onclick="say(confirm('Sure?') ? 'Wiped.' : 'Kept.')">Wipe</button>
<button onclick="say('Named ' + prompt('Name?'))">Rename</button>
<button onclick="alert('Hello there')">Greet</button>
<button disabled>Locked</button>
<span style="cursor: pointer" onclick="say('Span pressed.')">A span</span>
<details><summary>More</summary>Folded text.</details>
<div contenteditable aria-label=Notes>Old notes</div>
<label style="position: relative"><input type=checkbox><i style="position: absolute; inset: 0"></i>Agree</label>
<form action=/found><input name=q aria-label=Search>
<select name=size aria-label=Size><option>Small<option value=l>Large</select></form>
<div style="height: 3000px"></div>
<script>onscroll = () => scrollY > 2000 && say("More rows came.")</script>"""


@pytest.fixture(scope="module")
def site():
    with Site(
        {
            "/widgets": WIDGETS,
            "/inner": "<button onclick=\"top.document.getElementById('out').textContent = 'Frame pressed.'\">In frame",
            "/late": (200, {}, "Loaded late."),
            "/found": lambda request: f"<p>Sought {request.fields}",
            "/one": """<title>One</title><a href=/two>Onward</a> <a href=/two target=_blank>Aside</a>
                <button onclick="window.open('/popup')">Pop</button> <button onclick="this.remove()">Vanish</button>
                <a href=/report>Report</a>
                <form method=post action=/two enctype=multipart/form-data>
                <input type=file name=f aria-label=Attachment><button>Send</button></form>""",
            "/two": "<title>Two</title><p>Second page.",
            "/popup": "<button onclick='window.close()'>Shut</button>",
            "/report": (200, {"Content-Disposition": 'attachment; filename="../notes.txt"'}, "From the site."),
        }
    ) as site:
        yield site


async def test_every_kind_of_control_works_in_frames_shadow_roots_and_dialogs(project, site):
    model = await told(
        project,
        site,
        [
            (go_to("/widgets"), f"Opened the address. Now at {site.origin}/widgets\n\nTitle: Widgets"),
            (click("In shadow"), 'Clicked the button "In shadow".', "Shadow pressed."),
            (click("In frame"), "Frame pressed."),
            (click("Load"), "Loaded late."),
            (click("Ripen"),),
            (step("wait", text="ripe."), "until the text showed", "Ripe."),
            (step("wait", text="Never", seconds=0), "did not show"),
            (click("Wipe"), "set confirm", '"Sure?"', "Kept."),
            (click("Wipe", confirm=True), "Wiped."),
            (click("Rename", reply="Rex"), "Named Rex"),
            (click("Greet"), 'The page said "Hello there".'),
            (click("Locked"), 'Error: The button "Locked" is disabled.'),
            (click("A span"), "Span pressed."),
            (click("More"), "Folded text."),
            (type_in("Notes", "New notes"), '"Notes" = "New notes"]'),
            (click("Agree", "checkbox"), '"Agree" checked]'),
            (step("press", key="Escape"), "Escaped."),
            (type_in("Greet", "x"), "takes no text"),
            (on("press", "Wipe", key="Enter"), "Use click"),
            (step("scroll", to="bottom"), "Scrolled to 100%", "More rows came."),
            (step("screenshot"),),
            (on("select", "Size", option="Huge"), "no such option"),
            (on("select", "Size", option="large"), '"Size" = "Large"] (options: Small, Large)'),
            (type_in("Search", "red hat", submit=True), "Sought {'q': 'red hat', 'size': 'l'}"),
        ],
        settings="vision = true",
    )
    [image] = {message.image for prompt in model.prompts for message in prompt.messages if message.image}
    assert base64.b64decode(image).startswith(b"\x89PNG")


async def test_pages_tabs_files_and_stale_references(project, site):
    project.write("shared/notes.txt", "Mine.")
    project.write("private.txt", "Not for sites.")
    kept = {}

    def keep(text):
        kept.update((name, ref_of(text, name)) for name in ("Vanish", "Onward"))
        return step("click", ref=kept["Vanish"])

    stale = "Error: That reference is not on the page"
    await told(
        project,
        site,
        [
            (step("read"), "No page is open."),
            (go_to("file:///nothing"), "not on an allowed origin"),
            (go_to(site.url("/one")), "Title: One"),
            (keep, "Clicked"),
            (lambda _: step("click", ref=kept["Vanish"]), stale, '"Onward"]'),
            (step("click", ref="e5 >> css=a"), stale, '"Onward"]'),
            (step("read", full=True), '"Onward" to "/two"]'),
            (click("Onward"), "Second page."),
            (lambda _: step("click", ref=kept["Onward"]), stale, "Second page."),
            (step("back"), "Went back.", "Title: One"),
            (click("Aside"), "A new tab opened", "Second page."),
            (step("tabs", switch=1), f"1. {site.origin}/one (this one)\n2. {site.origin}/two", "Title: One"),
            (step("tabs", close=3), "no such tab"),
            (step("tabs", close=2), "Tabs open: 1."),
            (click("Pop"), "A new tab opened", "Shut"),
            (click("Shut"), "Title: One"),
            (click("Report"), "notes", "to the shared folder."),
            (on("upload", "Attachment", files=["../private.txt"]), "has no file"),
            (on("upload", "Attachment", files=["notes.txt"]), "Put 1 of"),
            (click("Send"), "Second page."),
            (go_to("/missing"), "status 404"),
        ],
        browser='folder = "shared"\ntimeout = "20s"',
    )
    assert sorted(path.read_text() for path in (project.root / "shared").iterdir()) == ["From the site.", "Mine."]
    assert not (project.root / "notes.txt").exists()
    assert b"Mine." in site.posts[-1].body


async def test_uploads_and_screenshots_are_offered_only_where_they_can_work(project, site):
    model = Surfer()
    await browse(project, site, model).run("web", "Do nothing.", actor=ANA)
    offered = " ".join(tool.name for tool in model.prompts[0].tools)
    assert offered == "go_to back read find_text click type select press scroll wait tabs read_more"


def test_loading_a_project_does_not_import_playwright(project, site):
    browse(project, site, Surfer())
    code = "import sys, checkrein; checkrein.Harness.load(); sys.exit('playwright' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=project.root).returncode == 0


@pytest.mark.parametrize("name", ["../private.txt", "link.txt", ".env", "sub/../../private.txt", "sub", "a\0b", ""])
def test_an_upload_cannot_come_from_outside_the_folder(project, name):
    private, shared = project.write("private.txt", "x"), project.write("shared/.env", "x").parent
    (shared / "link.txt").symlink_to(private)
    (shared / "sub").mkdir()
    for given in (name, str(private)):
        with pytest.raises(ToolError, match="has no file"):
            folder.to_upload(shared, given)


def test_a_download_replaces_nothing_and_follows_no_link(project):
    source, shared = project.write("source", "new"), project.write("shared/a.txt", "old").parent
    (shared / "a-2.txt").symlink_to(project.root / "outside")
    assert [folder.keep(shared, name, source) for name in ("a.txt", "../.env", "..")] == [
        "a-3.txt",
        "_.env",
        "download",
    ]
    assert (shared / "a.txt").read_text() == "old"
    assert not (project.root / "outside").exists()


@pytest.mark.parametrize(
    "given",
    [
        "HTTP://Shop.example:80/admin/",
        "/x/../admin/.",
        "../%61dmin/",
        "/x/%2e%2E/admin/",
        "/x\\..\\admin/",
        " /ad\tmin/",
    ],
)
def test_rules_read_an_address_in_one_spelling(given):
    assert addresses.resolve(given, "http://shop.example/a/b", ["http://shop.example"]) == "http://shop.example/admin/"


@pytest.mark.parametrize("given", ["javascript:1", "data:text/html,x", "//other.example", "http://[", "about:blank"])
def test_what_is_not_inside_the_fence_is_not_opened(given):
    with pytest.raises(ToolError, match="not on an allowed origin"):
        addresses.resolve(given, "", ["http://shop.example"])
