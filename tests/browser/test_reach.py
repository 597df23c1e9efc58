"""Whatever a person can reach has a reference, and each way of reaching it is ruled on."""

import json
import re

from support.browsing import Site, Surfer, browse, click, controls, go_to, on, ref_of, rule, step, told, type_in
from support.projects import ANA

SAY = "<p id=out></p><script>const say = text => out.textContent = text</script>"
CLICKABLE = f"""{SAY}
<div role=main><p>a <span style="cursor:pointer" onclick="say('Inline.')">b</span></p></div>
<a onclick="say('Went back.')"><span>Prev</span></a> <span id=added>Added</span>
<div style="cursor:pointer" onclick="say('Chose ' + event.target.textContent)">
<span>Left</span> <span>Right</span></div>
<div onclick="say('Card.')" style="cursor:pointer; text-align:center">Card <button>Inner button</button> text</div>
<i class="fa fa-trash" onclick="say('Binned.')" style="display:inline-block; width:16px; height:16px"></i>
<div onclick="" style="background:red; height:9px"></div>
<svg width=200 height=100><circle cx=50 cy=50 r=20 fill=red onclick="say('Circle.')"/></svg>
<button disabled style="pointer-events:none">Locked</button>
<div role=combobox tabindex=0 aria-label=Fruit>Apple<div role=listbox><div role=option>Apple</div>
<div role=option><span>Quince</span></div></div></div>
<pre>if x:
    y  = 1

\tz</pre><textarea aria-label=Source>a:
    b</textarea><ul><li>Top<ul><li>Middle<ol><li>Deep</ol></ul><li>Next</ul>
<script>added.addEventListener("click", () => say("Listener."))</script>"""


async def test_all_that_can_be_clicked_has_a_reference_and_text_keeps_its_shape(project):
    prose = "<p>Filler, and more of it, to make a page longer than one part.</p>" * 200
    dialog = f"{prose}<input aria-label=Behind><dialog id=d><button>Agree</button></dialog>"
    dialog += "<script>d.showModal()</script>"
    with Site({"/": CLICKABLE, "/dialog": dialog}) as site:
        model = await told(
            project,
            site,
            [
                (go_to("/"), '"Locked" disabled]', "if x:\n    y  = 1\n\n\tz\n", '= "a:\\n    b"]'),
                (click("b"), "Inline.", "- Top\n  - Middle\n    - Deep\n- Next"),
                (click("Prev"), "Went back.", "button (rgb(255, 0, 0))]"),
                (click("Added"), "Listener."),
                (click("Left"), "Chose Left"),
                (click("Right"), "Chose Right"),
                (click(role="clickable", row="Card"), "Card."),
                (lambda text: step("click", ref=re.search(r"\[(\w+) button \(trash\)\]", text)[1]), "Binned."),
                (click(role="circle"), "Circle.", "circle (red at 30,30 40x40)]"),
                (go_to("/dialog"), "\n\n(dialog)\n[", '"Agree"]\n(end of dialog)\nFiller'),
                (step("find_text", text="Behind"),),
                (type_in("Behind", "x"), "is behind a dialog"),
            ],
        )
    assert model.results[0].count("Quince") == 1


GESTURES = f"""<style>#menu:not(:hover) a {{ display: none }} body {{ margin: 0 }}</style>
<canvas id=c width=200 height=100 style="display:block" onmousedown="line = []" onmouseup="say('Drew ' + line.at(-1))"
  onmousemove="window.line?.push([event.offsetX, event.offsetY])"></canvas>
<div style="height:40px">Plain words</div>{SAY}
<div id=menu onmouseenter="">Menu <a href=/>Hidden item</a></div>
<button ondblclick="say('Twice.')" oncontextmenu="say('Context.')">Target</button>
<div draggable=true>Parcel</div><div ondragover="return false" ondrop="say('Dropped.')">Basket</div>
<input type=range aria-label=Volume max=50><input aria-label=Keys onkeyup="say('Key ' + event.key)">
<div tabindex=-1 id=game onkeydown="say('Game got ' + event.key)">Board</div>
<button onclick="game.focus()">Play</button>
<div style="height:50px; overflow:auto" onscroll="say('Inner scroll.')"><p style="height:500px">Terms</p></div>
<p onmouseup="say('Selected ' + getSelection())">Some <b>words (to</b> pick) here</p>
<script>onclick = event => event.target.textContent === "Plain words" && say("At " + event.x)</script>"""


async def test_hovering_dragging_drawing_sliding_typing_and_pointing(project):
    def drag(text):
        return step("click", ref=ref_of(text, "Parcel"), drag_to=ref_of(text, "Basket"))

    with Site({"/": GESTURES}) as site:
        model = await told(
            project,
            site,
            [
                (go_to("/"), "canvas (200x100)]"),
                (click("Menu", how="hover"), '"Hidden item"]'),
                (click("Target", how="double"), "Twice."),
                (click("Target", how="right"), "Context."),
                (click("Target", how="right", path=[[1, 1]]), "only one of"),
                (drag, "Dropped."),
                (click(role="canvas", at=[10, 10], path=[[50, 20], [150, 80]]), "Drew 150,80"),
                (type_in("Volume", "37"), '(0 to 50) = "37"]'),
                (type_in("Keys", "a b", keys=True), "Key b", '= "a b"]'),
                (click("Play"),),
                (step("press", key="ArrowUp"), "Game got ArrowUp"),
                (on("scroll", role="area", to="bottom"), "Scrolled to 100%", "Inner scroll."),
                (step("click", select_text="words (to pick)"), "Selected words (to pick)"),
                (step("click", at=[300, 110]), 'Clicked the element "Plain words".', "At 300"),
                (step("screenshot"),),
            ],
            settings="vision = true",
            browser='folder = "shared"',
        )
    offered = [[tool.name, tool.description, tool.schema] for tool in model.prompts[0].tools]
    assert len(json.dumps(offered)) < 5500


async def test_a_rule_on_a_click_holds_however_the_control_is_reached(project):
    page = """<body style="margin:0"><form method=post action=/gone><div onclick="" style="cursor:pointer">
        <button style="width:100px; height:30px">Delete</button> Row</div><input aria-label=Name></form>
        <div tabindex=0>Delete all</div><div draggable=true>Parcel</div>"""
    attempts = [
        type_in("Name", "x", submit=True),
        on("press", "Name", key="Enter"),
        on("press", "Delete all", key="Enter"),
        click("Delete", how="double"),
        click(role="clickable", row="Row", at=[10, 10]),
        lambda _: step("click", at=[10, 10]),
        lambda text: step("click", ref=ref_of(text, "Parcel"), drag_to=ref_of(text, "Delete")),
    ]
    model = Surfer(go_to("/"), *(lambda _, made=made: made(model.results[0]) for made in attempts))
    model.steps.append(lambda _: type_in("Name", "x\n", keys=True)(model.results[0]))
    more = rule('element.name in ["Delete", "Delete all"]', "reject", on="click", id="delete")
    with Site({"/": page}) as site:
        await browse(project, site, model, settings="vision = true", more=more).run("web", "Try.", actor=ANA)
    assert [text for text in model.results[1:-1] if "Rule delete." not in text] == []
    assert ("Use press for Enter" in model.results[-1], site.posts) == (True, [])


async def test_a_password_field_or_a_captcha_in_an_ordinary_form_stops_nothing(project):
    pages = {
        "/settings": "<form><input aria-label=Host><input type=password aria-label=Token><button>Save</button></form>",
        "/contact": "<form><input aria-label=Mail><div id=captcha>Are you human?</div><button>Send</button></form>",
    }
    steps = [
        (go_to("/settings"), "has a password field"),
        (type_in("Host", "mail.example"), '= "mail.example"]'),
        (go_to("/contact"), "has a CAPTCHA"),
        (type_in("Mail", "a@b.example"), '= "a@b.example"]'),
        (step("click", at=[1, 1]), "Give ref."),
    ]
    with Site(pages) as site:
        await told(project, site, steps)


async def test_read_more_beside_a_browser_call_gives_its_text(project):
    def both(text):
        key, offset = re.search(r'result="([\d.]+)", offset=(\d+)', text).groups()
        calls = [step("read_more", result=key, offset=int(offset)), step("click", ref=controls(text)[0][0])]
        return {"calls": [one["calls"][0] for one in calls]}

    with Site({"/": "<button>Go</button>" + "<p>Filler text.</p>" * 700 + "<p>The very end."}) as site:
        await browse(project, site, model := Surfer(go_to("/"), both)).run("web", "Read.", actor=ANA)
    assert ("The very end." in model.results[1], "Clicked" in model.results[2]) == (True, True)
