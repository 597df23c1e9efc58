"""Rules on what a call touches, approvals that are checked against the live page, and restarts."""

import base64
import os
import signal
import threading
from itertools import count
from pathlib import Path

import pytest

from checkrein import InputError

from support.browsing import Site, Surfer, browse, click, go_to, load, on, step, type_in
from support.projects import ANA, BO


def rule(when, then="human_review", on="browser", id="held"):
    return f"[[rules]]\nid = '{id}'\non = '{on}'\nwhen = '{when}'\nthen = '{then}'\nreason = 'Rule {id}.'\n"


def kill_the_browser():
    """Only the one that this process started, through Playwright's driver."""

    def children(pid):
        return [int(n) for task in Path(f"/proc/{pid}/task").glob("*/children") for n in task.read_text().split()]

    [browser] = [
        pid
        for driver in children(os.getpid())
        if b"run-driver" in Path(f"/proc/{driver}/cmdline").read_bytes()
        for pid in children(driver)
    ]
    os.killpg(browser, signal.SIGKILL)


@pytest.fixture
def site():
    tokens = count()

    def form(_):
        return f"""<form method=post action=/saved><input type=hidden name=csrf_token value={next(tokens)}>
            <textarea name=note aria-label=Note></textarea><input name=action aria-label=Name>
            <select name=size aria-label=Size><option>Small<option>Large</select>
            <input type=checkbox name=rush aria-label=Rush><button><b>Save</b></button></form>"""

    def people(_):
        row = "<tr><td>{0}<td><form method=post action=/saved><button name=who value={0}>Delete</button></form>"
        return "<table>" + "".join(map(row.format, site.people))

    def pay(_):
        return f"<p>Total: {site.total}</p><form method=post action=/saved><button>Pay</button></form>"

    with Site({"/form": form, "/people": people, "/pay": pay, "/saved": "Saved."}) as site:
        site.people, site.total = ["Ana", "Bo"], 10
        yield site


async def test_rules_see_the_address_and_the_element(project, site):
    site.pages["/links"] = """<a href=/danger/1>Tidy</a><button onclick="confirm('Sure?')">Wipe</button>
        <form action=/saved><input aria-label=Name><input type=submit id=go><label for=go style=cursor:pointer>
        <p>By label</p></label><button type=button>Plain</button></form>"""
    rules = [
        rule('url.contains("/danger")', "reject", id="address"),
        rule('element.role == "link" && element.href.contains("/danger")', "reject", id="link"),
        rule("element.submits", "reject", id="form"),
        rule("has(args.confirm) && args.confirm", "reject", on="click", id="dialog"),
    ]
    steps = [
        (go_to("/x/../%64anger"), "Rule address."),
        (go_to("/links"), "Opened"),
        (click("Tidy"), "Rule link."),
        (click("Wipe", confirm=True), "Rule dialog."),
        (click("By label"), "Rule form."),
        (type_in("Name", "x", submit=True), "Rule form."),
        (type_in("Name", "x"), "Typed"),
        (step("press", key="Enter"), "Rule form."),
        (click("Plain"), "Clicked"),
    ]
    # A refusal brings no page, so references come from the one that did.
    model = Surfer(*((lambda _, made=made: made(model.results[1])) if callable(made) else made for made, _ in steps))
    await browse(project, site, model, more="".join(rules)).run("web", "Try.", actor=ANA)
    assert [words for (_, words), text in zip(steps, model.results, strict=True) if words not in text] == []
    assert {request.path for request in site.requests} <= {"/links", "/favicon.ico"}


async def test_an_approved_form_is_filled_in_again_in_a_new_browser_and_sent_once(project, site):
    filling = [type_in("Note", "Two\n lines"), on("select", "Size", option="Large"), click("Rush")]
    model = Surfer(go_to("/form"), *filling, type_in("Name", "Ana", submit=True))
    first = browse(project, site, model, more=rule("element.submits"))
    result = await first.run("web", "Order.", actor=ANA)
    [approval] = await first.approvals()
    element = {"role": "textbox", "name": "Name", "href": site.url("/saved"), "submits": True}
    assert approval.preview == {"url": site.url("/form"), "element": element}
    assert base64.b64decode(approval.screenshot).startswith(b"\x89PNG")
    with pytest.raises(InputError, match="ref cannot be edited"):
        await first.approve(approval.id, actor=BO, edit=approval.args | {"ref": "abcd"})
    await first.approve(approval.id, actor=BO, edit=approval.args | {"text": "Anna"})
    assert site.posts == []

    assert (await load(project, model).resume(result.run, actor=ANA)).status == "done"
    [post] = site.posts
    assert post.fields == {"csrf_token": "1", "note": "Two\r\n lines", "action": "Anna", "size": "Large", "rush": "on"}
    assert model.sent.count("The browser was restarted.") == 1


async def test_an_approved_click_follows_its_row_and_a_rejected_one_is_not_asked_again(project, site, monkeypatch):
    # The address holds a secret, and so is masked in the journal that a new browser comes back from.
    monkeypatch.setenv("SHOP_USER", "people")
    site.pages["/"] = "<a href=/people>List</a>"
    again = [go_to("/"), click("List"), click("Delete", row="Ana")]
    model = Surfer(*again[:2], click("Delete", row="Bo"), *again, *again)
    more = rule('element.name == "Delete"', on="click") + '[secrets]\nshop_user = { env = "SHOP_USER" }'
    harness = browse(project, site, model, more=more)
    result = await harness.run("web", "Delete.", actor=ANA)
    site.people = ["Bo", "Cy", "Ana"]
    result = await harness.approve(result.approvals[0], actor=BO, resume=True)
    result = await harness.reject(result.approvals[0], actor=BO, resume=True)
    assert (result.status, [post.fields for post in site.posts]) == ("done", [{"who": "Bo"}])
    assert "already turned this same call down" in model.results[-1]
    assert "people" not in model.sent


async def test_an_approval_is_not_spent_on_a_page_that_has_changed_but_holds_for_the_same_one(project, site):
    def as_it_was(_):
        site.total = 10
        return go_to("/pay")

    model = Surfer(go_to("/pay"), click("Pay"), as_it_was, click("Pay"))
    harness = browse(project, site, model, more=rule("element.submits"))
    result = await harness.run("web", "Pay.", actor=ANA)
    site.total = 1000
    result = await harness.approve(result.approvals[0], actor=BO, resume=True)
    assert all(words in model.results[1] for words in ("has changed", "Total: 1000", "still holds"))
    assert (result.status, len(site.posts)) == ("done", 1)


async def test_a_control_that_changes_after_it_was_read_is_not_clicked(project, site):
    go, changed = threading.Event(), threading.Event()
    site.pages["/go"] = lambda _: go.wait(60) and ""
    site.pages["/changed"] = lambda _: changed.set() or ""
    site.pages["/"] = """<form method=post action=/saved><button id=b>Keep</button></form><script>
        onload = () => Object.assign(new Image, {src: "/go", onerror() { b.innerText = "Delete"; fetch("/changed") }})
        </script>"""

    def late(text):
        go.set()
        assert changed.wait(60)
        return click("Keep")(text)

    await browse(project, site, model := Surfer(go_to("/"), late)).run("web", "Keep.", actor=ANA)
    assert ("not on the page" in model.results[1], '"Delete"]' in model.results[1], site.posts) == (True, True, [])


async def test_a_killed_browser_comes_back_and_a_click_in_doubt_goes_to_a_person(project, site):
    def between(text):
        kill_the_browser()
        return click("Rush")(text)

    site.pages["/saved"] = lambda _: kill_the_browser() or "Saved."
    steps = [go_to("/form"), type_in("Name", "Ana"), between, click("Save"), step("read"), click("Save")]
    harness = browse(project, site, model := Surfer(*steps))
    result = await harness.run("web", "Order.", actor=ANA)
    assert all(words in model.results[2] for words in ('= "Ana"]', '"Rush" checked]'))
    assert "unknown whether this took effect" in model.results[3]
    assert "The browser was restarted." in model.sent
    assert (result.status, "may have taken effect" in result.reason, len(site.posts)) == ("waiting", True, 1)
