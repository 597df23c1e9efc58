"""Rules on the request that leaves the browser, and approvals of it."""

import asyncio
import base64
import json
import subprocess
import sys
from itertools import count
from pathlib import Path

import pytest
from websockets.asyncio.server import serve

from checkrein import ConfigError, InputError

from support.browsing import Site, Surfer, browse, click, go_to, load, next_approval, on, quota, rule, step, type_in
from support.processes import all_end
from support.projects import ANA, BO

NO_WAIT, LONG_WAIT = 'approval_wait = "0s"', 'approval_wait = "2m"'
UNRULED = 'request.method in ["GET", "WEBSOCKET"]'


def sent(site):
    return [(request.method, request.path) for request in site.requests if request.method != "GET"]


@pytest.fixture
def site():
    tokens = count()

    def form(_):
        return f"""<p>Account</p><form method=post action=/saved>
            <input type=hidden name=csrf_token value={next(tokens)}>
            <input type=hidden name=plan value={site.plan}>
            <input name=name aria-label=Name><button>Save</button></form>"""

    with Site({"/": form, "/saved": "Saved.", "/gone": (200, {}, "Deleted.")}) as site:
        site.plan = "small"
        yield site


WAYS = """<script>const post = (path, more) => fetch(path, {method: "POST", body: "x", ...more})</script>
<form method=post action=/form><input aria-label=Field></form>
<form method=post action=/popup target=_blank><button>Pop-up</button></form>
<button onclick="post('/fetch', {method: 'DELETE'})">Fetch</button>
<button onclick="const x = new XMLHttpRequest; x.open('PUT', '/xhr'); x.send()">Xhr</button>
<button onclick="navigator.sendBeacon('/beacon', 'x')">Beacon</button>
<button onclick="setTimeout(() => post('/timer'), 200)">Timer</button>
<button onclick="post('/open')">Redirect</button>
<button onclick="worker.postMessage(1)">Worker</button>
<iframe srcdoc="<form method=post action=/frame><button>Frame</button></form>"></iframe>
<script>
  const worker = new Worker("/worker.js");
  new SharedWorker("/own.js"), navigator.serviceWorker.register("/own.js"), post("/loaded");
  onpagehide = () => navigator.sendBeacon("/leaving", "x");
</script>"""


async def test_one_rule_stops_a_change_whatever_sends_it(project, site):
    script = {"Content-Type": "text/javascript"}
    site.pages |= {
        "/": WAYS,
        "/open": (307, {"Location": "/redirected"}, ""),
        "/worker.js": (200, script, "onmessage = () => fetch('/worker', {method: 'POST'})"),
        "/own.js": (200, script, "fetch('/own', {method: 'POST'})"),
    }
    names = {"Fetch": "DELETE", "Xhr": "PUT"} | dict.fromkeys(["Beacon", "Timer", "Worker", "Frame"], "POST")
    steps = [go_to("/"), *map(click, names), type_in("Field", "x", submit=True), click("Redirect"), click("Pop-up")]
    more = rule('request.method != "GET" && !request.url.endsWith("/open")', "reject")
    result = await browse(project, site, model := Surfer(*steps), more=more).run("web", "Try.", actor=ANA)
    assert (result.status, sent(site)) == ("done", [("POST", "/open")])
    expected = [f"{method} {site.url('/' + name.lower())}" for name, method in names.items()]
    expected += [f"POST {site.url(path)}" for path in ("/form", "/redirected", "/popup", "/own", "/loaded")]
    assert [one for one in expected if f"The request {one} was not sent. Rule changes." not in model.sent] == []
    assert all(text.startswith("Error: ") for text in model.results[1:5])


async def test_rules_read_the_fields_and_the_control_and_only_the_exact_name_covers_a_request(project, site):
    site.pages["/"] = """<script>const post = (body, url = "/saved") => fetch(url, {method: "POST", body})</script>
        <button onclick="post(JSON.stringify({order: {sum: 70}}))">Json</button>
        <button onclick="post(new URLSearchParams('do=keep&do=wipe&do=keep'))">Repeated</button>
        <button onclick="const data = new FormData; data.set('do', 'wipe'); post(data)">Multipart</button>
        <button onclick="post('', '/saved?%64o=wipe')">Query</button>
        <button onclick="post(new Uint8Array([255]))">Binary</button>
        <button onclick="post('')">Named</button>
        <button onclick="post(JSON.stringify({order: {sum: 7}}))">Small</button>"""
    rules = [
        rule("has(request.fields.order) && request.fields.order.sum > 50", "reject", id="sum"),
        rule('has(request.fields.do) && request.fields.do == "wipe"', "reject", id="wipe"),
        rule('element.name == "Named"', "reject", id="named"),
        *(
            rule('!has(args.ref) && tool != "go_to"', "reject", on, f"old{n}")
            for n, on in enumerate(["*", "brow*", "web"])
        ),
    ]
    model = Surfer(go_to("/"), *map(click, ["Json", "Repeated", "Multipart", "Query", "Binary", "Named", "Small"]))
    harness = browse(project, site, model, more="".join(rules))
    await harness.run("web", "Try.", actor=ANA)
    said = ["Rule sum.", *["Rule wipe."] * 3, "could not be evaluated", "Rule named.", "Clicked"]
    assert [text for words, text in zip(said, model.results[1:], strict=True) if words not in text] == []
    assert [json.loads(post.body) for post in site.posts] == [{"order": {"sum": 7}}]
    replay = await harness.policy_replay()
    assert (replay.not_judged, replay.unchanged) == (0, replay.judged)


async def test_an_answer_in_time_lets_the_request_go_and_a_refusal_is_not_asked_again(project, site):
    saving = [type_in("Name", "Ana"), click("Save"), click("Save"), type_in("Name", "Bo", submit=True)]
    harness = browse(
        project, site, model := Surfer(go_to("/"), *saving), browser=f'{LONG_WAIT}\ntimeout = "3s"', more=rule()
    )
    running = asyncio.ensure_future(harness.run("web", "Save.", actor=ANA))
    first = await next_approval(harness, running)
    assert (first.tool, first.preview["element"]["name"], first.rules) == ("browser.request", "Save", ["changes"])
    assert first.args == {"method": "POST", "url": site.url("/saved"), "fields": {"plan": "small", "name": "Ana"}}
    assert base64.b64decode(first.screenshot).startswith(b"\x89PNG")
    with pytest.raises(InputError, match="cannot be edited"):
        await harness.approve(first.id, actor=BO, edit=first.args)
    await harness.reject(first.id, actor=BO, reason="Not her.")
    second = await next_approval(harness, running)
    await asyncio.sleep(3.2)  # Longer than the browser's own timeout.
    assert sent(site) == []
    await harness.approve(second.id, actor=BO)

    result = await running
    assert (result.status, [post.fields for post in site.posts]) == (
        "done",
        [{"csrf_token": "0", "plan": "small", "name": "Bo"}],
    )
    assert ("Not her." in model.results[2], "already turned" in model.results[3]) == (True, True)
    assert ("Saved." in model.results[4], "restarted" in model.sent) == (True, False)
    assert (await harness.audit_verify()).ok


async def test_a_late_approval_sends_that_request_once_and_any_other_asks_again(project, site):
    model = Surfer(go_to("/"), type_in("Name", "Ana"), click("Save"), go_to("/"), type_in("Name", "Ana", submit=True))
    result = await browse(project, site, model, browser=NO_WAIT, more=rule()).run("web", "Save twice.", actor=ANA)
    assert (result.status, sent(site)) == ("waiting", [])
    harness = load(project, model)
    result = await harness.approve(result.approvals[0], actor=BO, resume=True)
    assert [post.fields for post in site.posts] == [{"csrf_token": "1", "plan": "small", "name": "Ana"}]
    assert (result.status, "Saved." in model.results[2]) == ("waiting", True)

    site.plan = "large"
    model.steps = [type_in("Name", "Ana", submit=True)]
    result = await harness.approve(result.approvals[0], actor=BO, resume=True)
    [other] = await harness.approvals()
    assert (other.args["fields"]["plan"], len(site.posts)) == ("large", 1)
    result = await harness.reject(other.id, actor=BO, resume=True)
    assert (result.status, len(site.posts), "Rejected by" in model.results[-1]) == ("done", 1, True)


async def test_the_run_finds_its_way_back_into_a_dialog_and_resends_nothing(project, site):
    site.pages["/check"] = (200, {"Content-Type": "application/json"}, '{"ticket": "t-1"}')
    site.pages["/"] = """<input aria-label=Note oninput="fetch('/check', {method: 'POST', body: 'draft'})">
        <button onclick="d.showModal()">Delete</button><p id=out></p>
        <dialog id=d><input id=n aria-label=Repository onkeydown="event.key == 'Enter' && go()"></dialog><script>
        async function go() {
          const {ticket} = await (await fetch("/check", {method: "POST", body: n.value})).json();
          out.textContent = await (await fetch("/gone", {method: "POST", body: JSON.stringify({ticket})})).text();
        }</script>"""
    model = Surfer(
        go_to("/"), type_in("Note", "Hi"), click("Delete"), type_in("Repository", "old"), step("press", key="Enter")
    )
    more = rule('request.url.endsWith("/gone")')
    result = await browse(project, site, model, browser=NO_WAIT, more=more).run("web", "Delete.", actor=ANA)
    result = await load(project, model).approve(result.approvals[0], actor=BO, resume=True)
    assert (result.status, "Deleted." in model.results[-1]) == ("done", True), model.results[-1]
    assert [post.body for post in site.posts] == [b"draft", b"old", b'{"ticket":"t-1"}']


async def test_the_way_back_waits_for_an_editor_that_comes_after_the_page_has_loaded(project, site):
    site.pages["/"] = """<form method=post action=/saved><p id=slot></p><button>Save</button></form><script>
        setTimeout(() => slot.innerHTML = "Ready <textarea name=text aria-label=Text></textarea>", 900)</script>"""
    model = Surfer(go_to("/"), step("wait", text="Ready"), type_in("Text", "Hi"), click("Save"))
    result = await browse(project, site, model, browser=NO_WAIT, more=rule()).run("web", "Save.", actor=ANA)
    result = await load(project, model).approve(result.approvals[0], actor=BO, resume=True)
    assert (result.status, [post.fields for post in site.posts]) == ("done", [{"text": "Hi"}])


async def test_a_background_request_is_aborted_and_nobody_is_asked(project, site):
    site.pages["/"] = """<p id=out></p><button onclick="setTimeout(() => {}, 200)">Idle</button><script>let n = 0;
        setInterval(() => fetch("/saved", {method: "POST", body: ++n})
          .catch(() => { if (n > 3) out.innerText = "Offline" }), 50)
        </script>"""
    model = Surfer(go_to("/"), step("wait", text="Offline"), click("Idle"))
    harness = browse(project, site, model, browser=NO_WAIT, more=rule())
    result = await harness.run("web", "Wait.", actor=ANA)
    assert (result.status, await harness.approvals(), sent(site)) == ("done", [], [])
    assert sum(text.count("in the background") for text in model.results) == 1


async def test_an_approved_request_with_no_reply_is_not_sent_again_without_a_person(project, site):
    site.pages["/saved"] = lambda _: 1 / 0  # The server hangs up.
    # On a connection that had been kept open, Chromium itself would try again.
    page = """<link rel=icon href=data:,><button onclick="fetch('/saved', {method: 'POST'})">Pay</button>"""
    site.pages["/"] = 200, {"Connection": "close"}, page
    model = Surfer(go_to("/"), click("Pay"), click("Pay"))
    harness = browse(project, site, model, browser=NO_WAIT, more=rule('request.method == "DELETE"'))
    result = await harness.run("web", "Pay.", actor=ANA)
    assert (result.status, "may have taken effect" in result.reason, len(site.posts)) == ("waiting", True, 1)


async def test_secrets_are_masked_for_the_approver_and_a_goals_password_can_be_typed(project, site, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "k-9f8e7d6c5b")
    site.pages["/"] = """<p>Your key is k-9f8e7d6c5b</p><form method=post action=/saved>
        <input type=hidden name=key value=k-9f8e7d6c5b><input type=password name=p aria-label=Mailbox>
        <button>Save</button>"""
    model = Surfer(go_to("/"), type_in("Mailbox", "guess"), type_in("Mailbox", "tulip-42"), click("Save"))
    more = rule() + '[secrets]\nshop_key = { env = "SHOP_KEY" }'
    harness = browse(project, site, model, browser=f"{NO_WAIT}\npasswords_from_goal = true", more=more)
    result = await harness.run("web", "Set the mailbox's password to tulip-42.", actor=ANA)
    [held] = await harness.approvals()
    assert (held.args["fields"], bool(held.screenshot)) == ({"key": "[secret:shop_key]", "p": "(hidden)"}, True)
    assert "only a password that the goal gives" in model.results[1]
    await harness.approve(held.id, actor=BO, resume=True)
    assert [post.fields for post in site.posts] == [{"key": "k-9f8e7d6c5b", "p": "tulip-42"}]
    assert "k-9f8e7d6c5b" not in json.dumps(await harness.show(result.run, actor=ANA))


async def test_an_approval_binds_the_file_that_is_uploaded(project, site):
    site.pages["/"] = """<form method=post action=/saved enctype=multipart/form-data>
        <input type=file name=f aria-label=File><button>Send</button></form>"""
    project.write("shared/a.txt", "Harmless.")
    model = Surfer(go_to("/"), on("upload", "File", files=["a.txt"]), click("Send"))
    harness = browse(project, site, model, browser=f'{NO_WAIT}\nfolder = "shared"', more=rule())
    result = await harness.run("web", "Send.", actor=ANA)
    project.write("shared/a.txt", "Swapped.")
    result = await harness.approve(result.approvals[0], actor=BO, resume=True)
    [again] = await harness.approvals()
    assert (again.args["fields"], sent(site)) == ({"f": "a.txt"}, [])
    assert "differs in: a file" in again.preview["text"]
    await harness.approve(again.id, actor=BO, resume=True)
    assert [b"Swapped." in post.body for post in site.posts] == [True]


async def test_a_run_that_is_cancelled_during_the_wait_sends_nothing(project, site):
    site.pages["/"] = """<button onclick="fetch('/saved', {method: 'POST', keepalive: true})">Pay</button>"""
    harness = browse(project, site, Surfer(go_to("/"), click("Pay")), browser=LONG_WAIT, more=rule())
    running = asyncio.ensure_future(harness.run("web", "Pay.", actor=ANA))
    await harness.cancel((await next_approval(harness, running)).run, actor=ANA)
    result = await running
    assert (result.status, "may have" in result.reason, sent(site)) == ("cancelled", False, [])


@pytest.mark.parametrize("sender", ["form", "fetch"])
def test_a_held_request_does_not_leave_when_the_harness_is_killed(project, site, sender):
    site.pages["/"] = """<form method=post action=/saved><button>form</button></form>
        <button onclick="fetch('/saved', {method: 'POST', keepalive: true})">fetch</button>"""
    harness = browse(project, site, Surfer(), browser=LONG_WAIT, more=rule())
    project.write(
        "killed.py",
        f"""
        import asyncio, os, pathlib, sys, types
        sys.path.append({str(Path(__file__).parents[1])!r})
        from support.browsing import ANA, Surfer, click, go_to, load, next_approval
        from support.processes import below

        async def main():
            project = types.SimpleNamespace(config=pathlib.Path("checkrein.toml").resolve())
            harness = load(project, Surfer(go_to("/"), click({sender!r})))
            await next_approval(harness, asyncio.ensure_future(harness.run("web", "Pay.", actor=ANA)))
            print(*below(os.getpid()), flush=True)
            os.kill(os.getpid(), 9)

        asyncio.run(main())
        """,
    )
    left = subprocess.run([sys.executable, "killed.py"], cwd=project.root, stdout=subprocess.PIPE).stdout.split()
    assert all_end(set(map(int, left)))
    assert (len(left) > 1, sent(site)) == (True, [])
    [held] = harness.approvals_sync()
    assert (harness.approve_sync(held.id, actor=BO, resume=True).status, sent(site)) == ("done", [("POST", "/saved")])


@pytest.mark.parametrize(
    ("more", "heard"),
    [
        (rule(), []),
        (quota('request.method == "GET" ? 0 : 1', 9), []),
        (rule(f'!({UNRULED}) && url != ""') + quota(f"{UNRULED} ? 0 : 1", 9), ["hello"]),
    ],
    ids=["covered", "counted", "left out"],
)
async def test_a_websocket_connects_only_where_no_rule_could_fire_on_it(project, site, more, heard):
    messages = []

    async def listen(socket):
        messages.append(await socket.recv())

    async with serve(listen, "127.0.0.1", 0) as server:
        address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
        site.pages["/"] = f"""<p id=out></p><script>const socket = new WebSocket("ws://{address}");
            socket.onopen = () => socket.send("hello"); socket.onclose = () => out.innerText = "Closed"</script>"""
        model = Surfer(go_to("/"), step("wait", text="Closed"))
        browse(project, site, model, more=more)
        project.config.write_text(project.config.read_text().replace("origins = [", f'origins = ["http://{address}", '))
        model.steps[0] = go_to(site.url())
        await load(project, model).run("web", "Listen.", actor=ANA)
    assert (messages, "blocked a WebSocket" in model.sent) == (heard, not heard)


@pytest.mark.parametrize(("more", "notes"), [("", ["note"]), (rule(), [])], ids=["labels", "requests"])
async def test_doctor_warns_of_a_policy_that_reads_only_labels(project, site, more, notes):
    harness = browse(project, site, Surfer(), more=rule("element.submits", on="browser", id="forms") + more)
    assert [one.status for one in await harness.doctor() if one.check == "browser.rules"] == notes


async def test_a_rule_on_requests_is_checked_at_load_tested_by_cases_and_shown_in_the_manifest(project, site):
    with pytest.raises(ConfigError, match="metod"):
        browse(project, site, Surfer(), more=rule('request.metod != "GET"'))
    assert "browser.request" not in json.dumps(await browse(project, site, Surfer()).manifest("web"))
    wiping = rule('request.method == "GET" && has(request.body) && has(request.body.wipe)', "reject", id="wiping")
    harness = browse(project, site, Surfer(), more=rule() + rule("true", on="*", id="old") + wiping)
    cases = project.write(
        "cases.yaml",
        """
        - { on: browser.request, request: { method: POST }, expect: human_review, rules: [changes] }
        - { on: browser.request, request: { method: GET }, expect: auto_approve }
        - { on: browser.request, request: { method: GET, fields: { wipe: 1 } }, expect: reject }
        """,
    )
    assert (await harness.policy_test(cases)).ok
    rules = {one["id"]: one["applies_to"] for one in (await harness.manifest("web"))["refusals"]["rules"]}
    assert (rules["changes"], "web.browser.request" in rules["old"]) == (["web.browser.request"], False)
