"""The tables follow from the signed events: an audit names what differs, and a rebuild mends it."""

import json
import sqlite3
from contextlib import closing
from hashlib import sha256

import pytest
from release import sample

from checkrein import Actor, Harness, NotAllowed, StoreError
from checkrein.audit import rebuild
from checkrein.harness import project_of
from checkrein.journal import queries
from checkrein.kernel import tokens
from checkrein.kernel.threads import blocking
from checkrein.testing import Clock

from support import splits
from support.agents import agent, call, calls
from support.journals import ACT, acts, sql
from support.projects import ANA, BO, PRODUCTION_RULE, request
from support.splits import audited_splitter, suggest  # noqa: F401

PRICE = "price = { input = 1, output = 1 }"
FLOW = 'act = "deploy.py:apply"\nfloor = "auto_approve"\nid_field = "id"\nlimits = { rate = "3/1h" }'
OLD = sample.STORES / "0.1.0"
TAMPERING = {
    "tokens": ["UPDATE tokens SET role = 'admin'", "DELETE FROM tokens", "UPDATE tokens SET name = 'eve'"],
    "switches": ["DELETE FROM switches", "INSERT INTO switches VALUES ('infra', 'eve', 'now')"],
    "balances": ["DELETE FROM balances", "UPDATE balances SET reserved = -5", "UPDATE balances SET spent = spent + 1"],
    "requests": ["DELETE FROM requests", "UPDATE requests SET given = 'another'"],
    "approvals": ["DELETE FROM approvals", "UPDATE approvals SET expires = '9999'"],
    "reservations": ["INSERT INTO reservations VALUES ('a', 1, 5, '9999', '[]')"],
    "parked": ["INSERT INTO parked VALUES ('a', 'b', NULL)"],
    "waits": ["DELETE FROM waits", "INSERT INTO waits SELECT run, 'start' FROM runs WHERE status = 'done'"],
    "starts": ["DELETE FROM starts", "UPDATE starts SET at = '2000'"],
    "grants": ["INSERT INTO grants VALUES ('a', 'b')"],
}


class Death(BaseException):
    pass


def contents(project):
    totals = "SELECT account, SUM(spent), SUM(reserved) FROM balances GROUP BY account"
    reads = [totals if table == "balances" else f"SELECT * FROM {table}" for table in TAMPERING]
    return [sorted(sql(project, query), key=repr) for query in reads]


@pytest.fixture
def busy(project):
    """A journal with rows in its tables, and with rows that have come and gone."""
    project.write("deploy.py", ACT)
    spare = '[models.spare]\nuse = "scripted:script.jsonl"\n'
    harness = project.decision(model=PRICE, flow=FLOW, more=PRODUCTION_RULE + spare).load(clock=Clock())
    harness.decide_sync("infra", request("r1"), actor=Actor("ana", "acme"))
    held = [harness.decide_sync("infra", request(id, "production"), actor=ANA) for id in ("r2", "r3")]
    harness.approve_sync(held[0].approvals[0], actor=BO, resume=True)
    harness.token_add_sync("ci", "admin", actor=BO)
    harness.token_revoke_sync("ci", actor=BO)
    project.secret = harness.token_add_sync("ci", "viewer", actor=BO).secret
    harness.off_sync("infra", actor=BO)
    harness.on_sync(all=True, actor=BO)
    for actor in (BO, ANA):
        harness.off_sync("spare", actor=actor)
    yield harness
    harness.close_sync()


def test_each_change_by_sql_is_named_and_rebuilt(project, busy):
    before = contents(project)
    assert (busy.audit_verify_sync().findings, busy.audit_rebuild_sync(actor=BO)) == ([], {})
    for table, statements in TAMPERING.items():
        for statement in statements:
            sql(project, statement)
            findings = busy.audit_verify_sync().findings
            assert findings, statement
            assert all(f" of {table} " in finding["message"] for finding in findings)
            assert busy.audit_rebuild_sync(actor=BO) == {table: len(findings)}
            assert (contents(project), busy.audit_verify_sync().findings) == (before, [])
    assert busy.decide_sync("infra", request("r2", "production"), actor=ANA).repeat
    assert acts(project) == ["r1", "r2"]


def test_wide_damage_is_rebuilt_in_several_commits(project, busy, monkeypatch):
    before = contents(project)
    for table in TAMPERING:
        sql(project, f"DELETE FROM {table}")
    monkeypatch.setattr(rebuild, "ROWS_AT_ONCE", 4)
    assert sum(busy.audit_rebuild_sync(actor=BO).values()) == sum(map(len, before))
    sizes = [sum(one["rows"].values()) for one in busy.receipts_sync() if one["kind"] == "rebuilt"]
    assert (max(sizes), len(sizes) > 2, contents(project)) == (4, True, before)


def test_the_commands_say_what_differs_and_record_who_rebuilt_it(project, busy):
    sql(project, "DELETE FROM switches")
    ran = project.cli("audit", "verify")
    assert (ran.code, '"spare" of switches is missing' in ran.out, "audit rebuild" in ran.out) == (1, True, True)
    assert project.cli("audit", "checkpoint").code == 1
    assert project.cli("audit", "rebuild", "--as", "cy", "--json").one == {"rebuilt": {"switches": 1}}
    assert project.cli("audit", "verify").code == 0
    assert [one["actor"] for one in busy.receipts_sync() if one["kind"] == "rebuilt"] == ["cy"]
    with pytest.raises(NotAllowed):
        busy.audit_rebuild_sync(actor=Actor("ana", "acme"))


def test_an_answered_run_that_is_no_longer_due_is_put_back(project, busy):
    busy.approve_sync(busy.approvals_sync()[0].id, actor=BO)
    due = sql(project, "SELECT * FROM waits")
    sql(project, "DELETE FROM waits")
    assert (busy.audit_rebuild_sync(actor=BO), sql(project, "SELECT * FROM waits")) == ({"waits": 1}, due)


async def test_a_wait_that_a_worker_was_done_with_is_not_missed(project):
    harness = agent(project, calls(call("refund", order=1, amount=5), call("refund", order=2, amount=5))).load()
    waiting = await harness.run("support", "Refund.", actor=ANA)
    await harness.approve(waiting.approvals[1], actor=BO)
    async with project_of(harness).kernel.transaction() as tx:
        queries.forget_waits(tx, waiting.run, waiting.approvals[1:])
    assert (sql(project, "SELECT what FROM waits"), (await harness.audit_verify()).ok) == (
        [(waiting.approvals[0],)],
        True,
    )


def test_starts_that_no_longer_count_are_removed_on_record(project):
    clock = Clock()
    harness = project.decision(flow='limits = { rate = "2/1h" }').load(clock=clock)
    for _ in range(3):
        assert [harness.decide_sync("infra", request(), actor=ANA).status == "limit" for _ in range(3)] == [0, 0, 1]
        clock.advance("2h")
    assert (len(sql(project, "SELECT * FROM starts")), harness.audit_verify_sync().findings) == (2, [])


async def test_a_void_grant_that_is_put_back_is_named_and_void_again(project, app):
    harness = app.open()
    first, second, other = [await suggest(harness, id) for id in (1, 1, 2)]
    [row] = sql(project, "SELECT * FROM grants WHERE run = ?", second.run)
    await harness.accept(first.grant, actor=splits.ANA)
    assert (await harness.audit_verify()).ok
    sql(project, "INSERT INTO grants VALUES (?, ?)", *row)
    sql(project, "UPDATE grants SET subject = 'another' WHERE run = ?", other.run)
    assert await harness.audit_rebuild(actor=BO) == {"grants": 2}
    ended = [await harness.accept(one.grant, actor=splits.ANA) for one in (second, other)]
    assert [one.status for one in ended] == ["rejected", "done"]


def test_another_salt_is_named(project, busy):
    sql(project, "UPDATE meta SET value = 'abcd' WHERE name = 'salt'")
    assert ["salt" in finding["message"] for finding in busy.audit_verify_sync().findings] == [True]
    with pytest.raises(StoreError, match="meta of the journal"):
        Harness.load(project.root).runs_sync()


def test_a_role_or_a_session_that_nothing_signed_gave_is_not_honoured(project, busy):
    kernel = project_of(busy).kernel
    session = blocking(tokens.sign_in)(kernel, project.secret)
    busy.token_add_sync("root", "admin", actor=BO)
    sql(project, "UPDATE passes SET token = 'root'")
    sql(project, "INSERT INTO passes VALUES (?, 'session', 'root', '9999', NULL)", sha256(b"forged").hexdigest())
    assert [tokens.signed_in(kernel, one) for one in (session, "forged")] == [None, None]

    sql(project, "UPDATE tokens SET role = 'admin'")
    assert (tokens.holder(kernel, project.secret), blocking(tokens.sign_in)(kernel, project.secret)) == (None, None)
    with pytest.raises(NotAllowed, match="audit rebuild"):
        busy.token_link_sync("ci", "http://localhost", actor=BO)
    busy.audit_rebuild_sync(actor=BO)
    busy.audit_key_rotate_sync(actor=BO)
    assert tokens.holder(kernel, project.secret).role == "viewer"


@pytest.mark.databases("sqlite")
def test_the_order_of_moves_is_signed_and_not_taken_from_the_rows(project, busy):
    sql(project, "UPDATE events SET rowid = -rowid")
    assert busy.audit_verify_sync().ok


def test_nothing_is_rebuilt_from_records_that_do_not_verify(project, busy):
    sql(project, "DELETE FROM switches")
    sql(project, "UPDATE events SET facts = json_set(facts, '$.to', 'on') WHERE kind = 'switched'")
    with pytest.raises(StoreError, match="nothing was rebuilt"):
        busy.audit_rebuild_sync(actor=BO)


async def test_what_a_removed_run_had_reserved_is_forfeited_on_record(project):
    async def die(prompt):
        raise Death

    clock, config = Clock(), project.decision(model=PRICE).load().config
    models = {"main": config.models["main"].model_copy(update={"use": die})}
    harness = Harness(config.model_copy(update={"models": models}), clock=clock)
    with pytest.raises(Death):
        await harness.decide("infra", request(), actor=ANA)
    [(run, amount)] = sql(project, "SELECT run, amount FROM reservations")
    assert harness.audit_verify_sync().ok
    for table in ("events", "runs"):
        sql(project, f"DELETE FROM {table} WHERE run = ?", run)
    clock.advance("1h")
    harness.runs_sync()
    assert sql(project, "SELECT SUM(spent), SUM(reserved) FROM balances WHERE account = ?", f"run {run}") == [
        (amount, 0)
    ]
    assert [one["of_run"] for one in harness.receipts_sync() if one["kind"] == "forfeited"] == [run]
    assert harness.audit_verify_sync().findings == []


@pytest.mark.databases("sqlite")
class TestAJournalOfTheFirstFormat:
    @pytest.fixture(autouse=True)
    def _restored(self, project):
        sample.restore(OLD, project.root)

    def test_its_rows_are_signed_as_they_were_found(self, project):
        # As a forfeit left it, of which that format kept no event.
        sql(project, "INSERT INTO balances VALUES ('2026-01 all', 0, 7, 0)")
        harness = project.load()
        assert harness.audit_verify_sync().findings == []
        before = contents(project)
        for table in ("tokens", "switches", "balances", "requests", "approvals", "grants", "waits"):
            sql(project, f"DELETE FROM {table}")
            assert harness.audit_rebuild_sync(actor=BO).keys() == {table}
        assert contents(project) == before
        secret = json.loads((OLD / "notes.json").read_bytes())["token"]
        assert tokens.holder(project_of(harness).kernel, secret).name == "ci"

    def test_a_session_that_was_open_stays_open(self, project):
        sql(project, "INSERT INTO passes VALUES (?, 'session', 'ci', '9999')", sha256(b"open").hexdigest())
        assert tokens.signed_in(project_of(project.load()).kernel, "open").name == "ci"

    @pytest.mark.parametrize(
        "statement",
        [
            "DELETE FROM baseline",
            "DELETE FROM baseline WHERE part != 'head'",
            "UPDATE baseline SET body = replace(body, 'retired', 'another')",
        ],
    )
    def test_its_baseline_cannot_be_changed_or_signed_again(self, project, statement):
        project.load().on_sync("retired", actor=BO)
        with closing(sqlite3.connect(project.database)) as connection:
            connection.executescript(f"{statement}; UPDATE tokens SET role = 'admin', signature = NULL")
        harness = Harness.load(project.root)
        assert ["baseline" in finding["message"] for finding in harness.audit_verify_sync().findings] == [True]
        assert harness.token_list_sync() == []
