from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from checkrein.console.sign_in import ATTEMPTS
from checkrein.testing import Clock

from support.consoles import OPERATOR, serving, until
from support.journals import stalled, stored
from support.projects import Project
from support.shops import ok, shop


@pytest.fixture
def console(tmp_path_factory):
    with serving(shop(Project(tmp_path_factory.mktemp("shop"))).load(clock=Clock()), deps=[]) as console:
        yield console


@pytest.fixture
def clock(console):
    return console.harness._kernel.clock


def works(client):
    return client.get("/v1/runs").status_code == 200


def test_tokens_are_added_listed_and_revoked_on_record(project):
    project.decision()
    secret = project.cli("token", "add", "ci", "--role", "requester", "--tenant", "acme", "--as", "ana").out.strip()
    listed = project.cli("token", "list", "--json").one
    assert listed | {"added": ""} == {
        "name": "ci",
        "role": "requester",
        "tenant": "acme",
        "added": "",
        "added_by": "ana",
        "secret": None,
    }
    assert "requester" in project.cli("token", "list").out
    assert project.cli("token", "revoke", "ci", "--as", "bo").code == 0
    assert "There is no token" in project.cli("token", "list").out

    receipts = project.cli("receipts", "--json").lines
    told = [(receipt["kind"], receipt["token"], receipt["actor"]) for receipt in receipts if "token" in receipt]
    assert told == [("issued", "ci", "ana"), ("revoked", "ci", "bo")]
    assert secret.startswith("ckr_")
    assert project.cli("audit", "verify").code == project.cli("show", receipts[0]["run"]).code == 0


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["add", "ci", "--role", "viewer"], "exists already"),
        (["add", "bo", "--role", "aprover"], 'did you mean "approver"'),
        (["add", " bo", "--role", "viewer"], "cannot name an actor"),
        (["revoke", "cii"], 'did you mean "ci"'),
        (["revoke", "ci", "--tenant", "acme"], "an actor with a tenant cannot"),
        (["link", "nobody"], "there is no token"),
    ],
)
def test_a_bad_call_changes_nothing(project, words, said):
    project.decision().cli("token", "add", "ci", "--role", "admin")
    before = project.cli("receipts", "--json").out
    ran = project.cli("token", *words)
    assert (ran.code, ran.out) == (2, "")
    assert said in ran.err
    assert project.cli("receipts", "--json").out == before


def test_no_token_link_or_session_is_on_disk(console):
    browser, link = console.client(), console.link("admin")
    browser.get(link)
    made = ok(browser.post("/v1/tokens", json={"name": "made", "role": "viewer"}))["secret"]
    held = stored(console.harness.config.root / ".checkrein")
    assert b"made" in held
    for secret in (made, link, *browser.cookies.values()):
        assert secret[-64:].encode() not in held


def test_a_revocation_in_another_process_ends_the_token_its_sessions_and_its_links(console, clock):
    secret, browser, link = console.add("bo", "approver"), console.client(), console.link("bo")
    browser.post("/sign-in", data={"token": f" {secret}\r\n"})
    program = console.client("bo")
    assert works(browser)
    assert works(program)

    assert Project(console.harness.config.root).process("token", "revoke", "bo").code == 0
    console.add("bo", "admin")

    assert not works(browser)
    assert not works(program)
    assert browser.get(link).status_code == 401


def test_a_revoked_token_does_not_fall_back_on_a_session(console):
    console.add("gone", "viewer")
    client = console.client("gone")
    client.get(console.link("admin"))
    console.harness.token_revoke_sync("gone", actor=OPERATOR)
    assert not works(client)


def test_a_link_works_once_within_an_hour_and_its_session_for_a_week(console, clock):
    browser, link, late = console.client(), console.link("viewer"), console.link("viewer")
    cookie = browser.get(link).headers.get_list("set-cookie")[-1]
    assert "HttpOnly" in cookie
    assert "SameSite=lax" in cookie
    assert "has been used" in console.client().get(link).text
    clock.advance("61m")
    assert console.client().get(late).status_code == 401
    assert works(browser)
    clock.advance("7d")
    assert not works(browser)


def test_each_secret_works_only_in_its_own_place(console, clock):
    browser = console.client()
    browser.get(console.link("admin"))
    [(name, session)] = browser.cookies.items()
    assert console.client().get("/sign-in", params={"code": console.tokens["admin"]}).status_code == 401
    assert console.client().post("/sign-in", data={"token": session}).status_code == 401
    assert not works(console.client(cookies={name: console.link("admin")[-64:]}))


def test_signing_out_ends_the_session_on_the_server(console):
    browser = console.client()
    browser.get(console.link("viewer"))
    copy = console.client(cookies=dict(browser.cookies))
    assert works(copy)
    browser.post("/sign-out")
    assert not works(copy)


def test_signing_in_leads_to_the_page_that_was_asked_for_and_never_to_another_site(console):
    browser = console.client()
    browser.get("/runs?status=waiting")
    assert browser.get(console.link("viewer")).headers["location"] == "/runs?status=waiting"
    for elsewhere in ("%2F%2Fother.test", "%5Cother.test"):
        misled = console.client(cookies={"checkrein_next": elsewhere})
        assert misled.get(console.link("viewer")).headers["location"] == "/other.test"


def test_too_many_failures_close_the_form_for_a_minute(console, clock):
    browser, right = console.client(), {"token": console.tokens["viewer"]}
    assert {browser.post("/sign-in", data={"token": "wrong"}).status_code for _ in range(ATTEMPTS)} == {401}
    refused = browser.post("/sign-in", data=right)
    assert (refused.status_code, refused.headers["retry-after"]) == (429, "60")
    assert works(console.client("viewer"))
    clock.advance("61s")
    assert browser.post("/sign-in", data=right).status_code == 303


def test_attempts_made_side_by_side_count_against_the_same_limit(console):
    browser = console.client()
    with ThreadPoolExecutor(ATTEMPTS * 3) as pool:
        answers = pool.map(lambda _: browser.post("/sign-in", data={"token": "wrong"}), range(ATTEMPTS * 3))
    assert Counter(answer.status_code for answer in answers) == {401: ATTEMPTS, 429: ATTEMPTS * 2}


def test_a_sign_in_that_waits_for_the_database_holds_up_no_other_request(console):
    with ThreadPoolExecutor(1) as pool, stalled(console.harness._kernel.journal):
        signing_in = pool.submit(console.client().post, "/sign-in", data={"token": console.tokens["viewer"]})
        until(lambda: console.app.state.failed_sign_ins)
        assert console.client().get("/static/logo.svg").status_code == 200
        assert not signing_in.done()
    assert signing_in.result().status_code == 303
