import re
import sqlite3

import pytest
from fastapi.routing import iter_route_contexts

from checkrein.console.api import routing

from support.consoles import ROLES, serving
from support.projects import Project, request
from support.shops import decide, hold, ok, shop

OPEN = r"GET /(openapi\.json|health|v1/manifests.*)|\w+ /sign-(in|out)"
LEAST = {
    "admin": r"POST .*/(on|off|switch|prove)|\w+ /v1/(audit/(?!key$|verify$).*|policy/.*|doctor|tokens.*)",
    "approver": r"POST .*/(approve|reject|verify)|POST /approvals/.*|GET .*/edit",
    "requester": (
        r"POST /v1/(decide|suggest|accept|run|check)\b.*|POST .*/(resume|cancel|undo|signal/.*)"
        r"|\w+ /v1/chat/.*"
    ),
    "viewer": r"GET .*",
}
"""The first that matches. A route that changes anything has to be named here."""


@pytest.fixture(scope="module")
def console(tmp_path_factory):
    with serving(shop(Project(tmp_path_factory.mktemp("shop"))).load(), deps=[]) as console:
        yield console


def routes(console):
    found = iter_route_contexts(console.app.routes)
    return [(method, route.path) for route in found for method in route.methods or () if method != "HEAD"]


def ask(client, method, path, **options):
    """Only the head is read, since a stream has no end."""
    with client.stream(method, re.sub("{.*?}", "1", path), **options) as response:
        return response


def test_every_route_needs_its_role(console):
    clients = {role: console.client(role) for role in (None, *ROLES)}
    assert {("GET", "/"), ("GET", "/v1/events"), ("POST", "/v1/off")} < set(routes(console))
    for method, path in routes(console):
        answers = {role: ask(client, method, path) for role, client in clients.items()}
        statuses, stranger = {role: answer.status_code for role, answer in answers.items()}, answers[None]
        assert max(statuses.values()) < 500, (path, statuses)
        assert all("script-src 'self';" in answer.headers["content-security-policy"] for answer in answers.values())
        if re.fullmatch(OPEN, f"{method} {path}"):
            assert len(set(statuses.values())) == 1, (path, statuses)
            continue
        [least, *_] = (role for role, pattern in LEAST.items() if re.fullmatch(pattern, f"{method} {path}"))
        turned_away = (401, None) if path.startswith("/v1/") else (303, "/sign-in" + "?unsent=1" * (method == "POST"))
        assert (stranger.status_code, stranger.headers.get("location")) == turned_away, path
        refused = [role for role in ROLES if statuses[role] in (401, 403)]
        assert refused == list(ROLES[: ROLES.index(least)]), (method, path, statuses)


def test_a_stranger_s_body_is_not_parsed(console, monkeypatch):
    parsed = []
    monkeypatch.setattr(routing, "loads", parsed.append)
    headers = {"Content-Type": "application/json"}
    assert console.client().post("/v1/decide/infra", content="{", headers=headers).status_code == 401
    assert parsed == []


def test_no_route_shows_or_touches_another_tenant_s_run(console):
    console.add("acme-app", "requester", "acme")
    console.add("rival-admin", "admin", "rival")
    acme, rival = console.client("acme-app"), console.client("rival-admin")
    approval = hold(acme, what="the merger")
    run = approval.partition("-")[0]
    before = ok(acme.get(f"/v1/runs/{run}/record"))

    for method, path in routes(console):
        if re.search("/(runs|approvals)/{", path):
            known = path.replace("{run}", run).replace("{number}", "1")
            form = {"answer": "approve", "version": "0"} if method == "POST" and path[:4] != "/v1/" else None
            answer = rival.request(method, re.sub("{.*?}", approval, known), data=form)
            assert answer.status_code == 404, (method, path)
            assert "the merger" not in answer.text
        elif method == "GET" and path != "/v1/events":
            for query in ({}, {"tenant": "acme"}, {"search": "merger", "q": "merger"}):
                shown = rival.get(re.sub("{.*?}", "infra", path), params=query).text
                assert not re.search(f"{run}|the merger|acme-app", shown), (path, query)

    assert ok(acme.get(f"/v1/runs/{run}/record")) == before
    assert ok(rival.get("/v1/costs")) == []


def test_an_admin_of_a_tenant_cannot_reach_past_it(console):
    console.add("acme-admin", "admin", "acme")
    admin = console.client("acme-admin")
    for path in ("off", "on", "prove", "tokens", "audit/verify", "audit/key/rotate"):
        assert admin.post(f"/v1/{path}", json={}).status_code == 403
    assert admin.post("/record/verify").status_code == 403
    assert admin.post("/switch", data={"name": "infra", "to": "off"}).status_code == 403
    assert admin.delete("/v1/tokens/viewer").status_code == admin.get("/v1/doctor").status_code == 403


def test_only_another_member_of_the_group_approves_and_the_record_has_their_token_s_name(console):
    console.add("nia", "approver"), console.add("noor", "approver")
    approval = hold(console.client("nia"), what="firewall")
    path = f"/v1/approvals/{approval}/approve"

    assert "made this request" in console.client("nia").post(path).json()["error"]
    assert console.client("admin").post(path).status_code == 403
    assert console.client("noor").post(path, json={"actor": "nia"}).status_code == 422
    done = ok(console.client("noor").post(path))

    [approved] = [event for event in console.harness.show_sync(done["run"])["events"] if event["kind"] == "approved"]
    assert (approved["actor"], approved["identity"], approved["groups"]) == ("noor", "authenticated", ["netsec"])


def test_the_pages_hold_an_approver_to_the_same_groups(console):
    approval = hold(console.client("requester"), what="firewall")
    refused = console.client("admin").post(f"/approvals/{approval}", data={"answer": "approve", "version": "0"})
    assert (refused.status_code, "netsec" in refused.text) == (409, True)
    assert ok(console.client("viewer").get(f"/v1/approvals/{approval}"))["approved_by"] == []


@pytest.mark.parametrize("prefix", ["/v1", ""], ids=["the API", "the pages"])
def test_a_requester_cancels_only_their_own_runs(console, prefix):
    console.add(other := f"other{prefix}", "requester")
    path = f"{prefix}/runs/{decide(console.client(other), environment='production')['run']}"
    for verb in ("cancel", "resume", "undo"):
        assert console.client("requester").post(f"{path}/{verb}").status_code == 403
    assert console.client(other).post(f"{path}/cancel").status_code in (200, 303)
    assert ok(console.client(other).get("/v1" + path.removeprefix(prefix)))["status"] == "cancelled"


@pytest.mark.parametrize(
    "headers",
    [
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
    ],
    ids=str,
)
def test_no_route_takes_a_change_from_another_site(console, headers):
    browser = console.client()
    browser.get(console.link("admin"))
    for method, path in routes(console):
        if method != "GET":
            assert ask(browser, method, path, headers=headers).status_code == 403, path
    for own in ({"Sec-Fetch-Site": "same-origin"}, {"Origin": console.url}):
        ok(browser.post("/v1/decide/infra", json={"request": request()}, headers=own))


@pytest.mark.parametrize("host", ["other.test", "localhost.other.test", "other.test@localhost", "localhost/x", "[", ""])
def test_a_foreign_host_header_is_refused(console, host):
    for path in ("/", "/v1/runs", "/static/console.css"):
        assert console.client("admin").get(path, headers={"Host": host}).status_code in (400, 421)


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:9", "[::1]:9"])
def test_loopback_is_answered_under_each_of_its_names(console, host):
    assert ok(console.client().get("/health", headers={"Host": host})) == {"status": "ok"}
    assert console.client().head("/health", headers={"Host": host}).status_code == 200


def test_a_journal_that_cannot_be_read_lets_nobody_in_and_tells_strangers_nothing(project, caplog):
    with serving(project.decision().load()) as console:
        database = sqlite3.connect(project.database)
        database.executescript("DROP TABLE tokens; DROP TABLE switches")
        database.close()
        answers = [console.client("admin").get(path) for path in ("/health", "/v1/runs", "/")]
    assert [answer.status_code for answer in answers] == [503] * 3
    assert not any("journal.db" in answer.text for answer in answers)
    assert "journal.db" in caplog.text
