import inspect
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from uuid import uuid4

import pytest

from checkrein import Harness
from checkrein.core.values import MAX_BYTES
from checkrein.journal import feed

from support.consoles import serving, until
from support.projects import Project, request
from support.shops import decide, hold, ok, shop

JSON = {"Content-Type": "application/json"}


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def console(tmp_path_factory, request):
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "postgres":
            patch.setenv("CHECKREIN_DB", request.getfixturevalue("postgres").server.database())
        harness = shop(Project(tmp_path_factory.mktemp("shop"))).load()
    with serving(harness, deps=[]) as console:
        yield console


@pytest.fixture
def client(console):
    """An admin of a tenant that no other test has."""
    console.add(name := uuid4().hex, "admin", name)
    console.app.state.deps.clear()
    return console.client(name)


def test_every_verb_has_a_route_but_those_that_need_the_server_s_own_screen_or_process(console):
    document = ok(console.client().get("/openapi.json"))
    routes = {route["operationId"] for path in document["paths"].values() for route in path.values()}
    verbs = {name for name, _ in inspect.getmembers(Harness, inspect.iscoroutinefunction) if name[0] != "_"}
    assert verbs - routes == {"login", "audit_copy", "policy_prove", "policy_diff", "worker", "close"}


def test_a_decision_is_the_object_that_python_and_the_command_line_give(console, client):
    decided = decide(client)
    assert decided["status"] == "done"
    assert (
        decided == console.harness.result_sync(decided["run"]).to_json() == ok(client.get(f"/v1/runs/{decided['run']}"))
    )


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("decide/infra", {"request": request()}),
        ("suggest/title", {"input": request()}),
        ("run/support", {"goal": "Refund 7."}),
        ("check", {}),
    ],
)
def test_starts_with_one_key_give_one_run(client, path, body):
    def start(key):
        return ok(client.post(f"/v1/{path}", json=body, headers={"Idempotency-Key": key}))["run"]

    with ThreadPoolExecutor(3) as pool:
        [run] = set(pool.map(start, "kkk"))
    assert start("other") != run


def test_a_key_cannot_be_used_for_another_request(client):
    client.headers["Idempotency-Key"] = "k"
    decide(client)
    refused = client.post("/v1/decide/infra", json={"request": request(what="other")})
    assert refused.status_code == 422
    assert "used for a different request" in refused.json()["error"]


def test_an_agent_goes_on_by_itself_after_an_edited_approval_and_can_be_undone(console, client):
    started = ok(client.post("/v1/run/support", json={"goal": "Refund 7.", "wait": False}))
    assert started["status"] == "running"
    run = f"/v1/runs/{started['run']}"
    approval = f"/v1/approvals/{ok(client.get(run, params={'wait': 50}))['approvals'][0]}"
    seen = ok(client.get(approval))

    refused = client.post(f"{approval}/approve", json={"edit": {"order": "eight"}})
    assert (refused.status_code, refused.json()["problems"][0]["field"]) == (422, "order")
    ok(client.post(f"{approval}/approve", json={"edit": {"order": 8}, "version": seen["version"]}))
    until(lambda: ok(client.get(run))["status"] == "done")

    assert ok(client.post(f"{run}/undo"))["status"] == "undone"
    assert console.app.state.deps == [("refund", 8), ("take_back", 8)]


def test_a_grant_is_accepted_once_by_its_person_for_its_subject(console, client):
    grant = ok(client.post("/v1/suggest/title", json={"input": request()}))["grant"]

    def accept(client, **more):
        return ok(client.post("/v1/accept/title", json={"grant": grant, **more}))["status"]

    assert accept(console.client("admin")) == accept(client, subject="r2") == "rejected"
    assert accept(client, subject="r1", edit={"title": "Mine"}) == "done"
    assert accept(client) == "rejected"
    assert console.app.state.deps == [("rename", "Mine")]


def test_of_two_answers_at_once_one_wins_and_the_other_is_told(client):
    approval = hold(client)
    with ThreadPoolExecutor(2) as pool:
        answers = pool.map(lambda verb: client.post(f"/v1/approvals/{approval}/{verb}"), ("approve", "reject"))
    won, lost = sorted(answers, key=lambda answer: answer.status_code)
    assert (won.status_code, lost.status_code) == (200, 403)
    assert "was already" in lost.json()["error"]


def test_a_flow_that_is_off_stops_and_resumes_once_it_is_on(console, client):
    admin = console.client("admin")
    ok(admin.post("/v1/off", json={"name": "infra", "reason": "An incident."}))
    stopped, available = decide(client), ok(client.get("/v1/available/infra"))
    ok(admin.post("/v1/on", json={"all": True}))
    assert (stopped["status"], available["available"]) == ("off", False)
    assert ok(client.post(f"/v1/runs/{stopped['run']}/resume"))["status"] == "done"


def test_pages_hold_everything_once(client):
    held = [hold(client) for _ in range(5)]

    def walk(path):
        pages = [ok(client.get(path, params={"limit": 2}))]
        while after := pages[-1]["next"]:
            pages.append(ok(client.get(path, params={"limit": 2, "after": after})))
        assert len(pages) == 3
        return [item for page in pages for item in page["items"]]

    runs = [approval.partition("-")[0] for approval in reversed(held)]
    assert [item["id"] for item in walk("/v1/approvals")] == held
    assert [item["run"] for item in walk("/v1/runs")] == runs
    assert walk("/v1/receipts") == [item for run in runs for item in ok(client.get(f"/v1/runs/{run}/receipts"))]
    assert walk("/v1/audit/export") == [ok(client.get(f"/v1/runs/{run}/record")) for run in runs]
    assert ok(client.get("/v1/runs", params={"limit": 5}))["next"] is None


def test_a_link_from_the_api_signs_a_browser_in_once(console, client):
    link = ok(console.client("admin").post("/v1/tokens/requester/link"))["sign_in"]
    assert (browser := console.client()).get(link).status_code == 303
    assert decide(browser)["actor"] == "requester"
    assert console.client().get(link).status_code == 401
    assert client.post("/v1/tokens/requester/link").status_code == 403


def test_evidence_travels_as_values_and_never_as_a_path(console, client):
    admin, run = console.client("admin"), decide(client)["run"]
    checkpoint = ok(admin.get("/v1/audit/checkpoint"))
    ok(admin.post("/v1/audit/key/rotate"))
    assert ok(admin.post("/v1/audit/rebuild")) == {}
    assert ok(client.post("/v1/audit/prune", json={"older_than": "0s"})) == {"pruned": 1}
    assert ok(client.get(f"/v1/runs/{run}/record"))["pruned"]
    verified = ok(admin.post("/v1/audit/verify", json={"checkpoint": checkpoint}))
    assert (verified["ok"], verified["checkpoint"]) == (True, checkpoint["at"])
    assert admin.post("/v1/audit/verify", json={"checkpoint": "checkrein.toml"}).status_code == 422


@pytest.mark.parametrize(
    ("body", "said"),
    [
        (b"{", "cannot be read as JSON"),
        (b"\xff\xfe", "cannot be read as JSON"),
        (b'{"request": 1, "request": 2}', "occurs twice"),
        (b'{"request": NaN}', "not a number"),
        (b'{"request": "\\ud800"}', "surrogate"),
        pytest.param(b"[" * 100_000, "nested more than", id="deep"),
        (b"", "body: Field required"),
        (b'{"request": {}, "wait": "no"}', "wait: Input should be a valid boolean"),
        (b'{"request": {"id": 7}}', "does not fit its contract"),
    ],
)
def test_a_bad_body_is_refused_with_its_reason_and_starts_nothing(client, body, said):
    refused = client.post("/v1/decide/infra", content=body, headers=JSON)
    assert refused.status_code == 422
    assert said in refused.json()["error"]
    assert ok(client.get("/v1/runs"))["items"] == []


def test_a_body_that_cannot_be_read_is_never_taken_for_an_empty_one(client):
    approval = f"/v1/approvals/{hold(client)}"
    assert client.post(f"{approval}/approve", content=b'{"edit": ', headers=JSON).status_code == 422
    assert "Content-Type" in client.post(f"{approval}/approve", content=b'{"edit": {}}').json()["error"]
    assert ok(client.get(approval))["approved_by"] == []


def test_a_body_saved_with_a_byte_order_mark_and_crlf_reads_the_same(client):
    body = json.dumps({"request": request()}, indent=1).replace("\n", "\r\n").encode("utf-8-sig")
    assert ok(client.post("/v1/decide/infra", content=body, headers=JSON))["status"] == "done"


@pytest.mark.parametrize("sent", [bytes, lambda body: iter([body])], ids=["with a length", "in chunks"])
def test_a_body_past_the_limit_is_refused(client, sent):
    refused = client.post("/v1/decide/infra", content=sent(b" " * (MAX_BYTES + 1)), headers=JSON)
    assert refused.status_code == 413
    assert "8 MB" in refused.json()["error"]


@pytest.mark.parametrize("path", ["runs/x", "approvals/x-1", "available/x", "manifests/x", "nothing"])
def test_what_does_not_exist_is_a_404(client, path):
    assert client.get(f"/v1/{path}").status_code == 404


@contextmanager
def following(client, **options):
    with client.stream("GET", "/v1/events", **options) as response:
        assert response.headers["content-type"].startswith("text/event-stream")
        yield _frames(response.iter_lines())


def _frames(lines):
    for line in lines:
        name, _, value = line.partition(": ")
        if name == "id":
            id = value
        elif name == "data":
            yield id, json.loads(value)


def up_to_a_stop(frames):
    found = [next(frames)]
    while found[-1][1]["kind"] != "stopped":
        found.append(next(frames))
    return found


def test_the_stream_has_only_the_tenant_s_new_events_with_no_content_and_resumes(console, client, monkeypatch):
    monkeypatch.setattr(feed, "AT_ONCE", 3)
    decide(client)
    with following(client) as frames:
        decide(console.client("requester"))
        approval = hold(client, what="a private matter")
        seen = up_to_a_stop(frames)
    events = [event for _, event in seen]
    assert {event["run"] for event in events} == {approval.partition("-")[0]}
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    assert (events[-2]["approval"], events[-1]["status"]) == (approval, "waiting")
    assert "private" not in str(events)

    with following(client, params={"after": 0}, headers={"Last-Event-ID": seen[1][0]}) as frames:
        assert up_to_a_stop(frames) == seen[2:]


def test_the_stream_ends_when_its_token_is_revoked(console):
    console.add("follower", "viewer")
    admin = console.client("admin")
    with following(console.client("follower")) as frames:
        ok(admin.delete("/v1/tokens/follower"))
        decide(admin)
        assert list(frames) == []
