"""What only a server with many writers can get wrong."""

import asyncio
import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psycopg
import pytest

from checkrein import Actor, StoreError
from checkrein.journal import balances, feed, queries
from checkrein.journal.database import WriteConflict
from checkrein.journal.postgres import Postgres
from checkrein.journal.transaction import Transaction
from checkrein.journal.writer import commit_together
from checkrein.kernel import tokens

from support.journals import acts, sql, with_act
from support.postgres import PASSWORD, Server
from support.projects import ANA, BO, request
from support.servers import until

pytestmark = pytest.mark.databases("postgres")


def decide(project):
    return project.cli("decide", "infra", "-", "--json", stdin=json.dumps(request()))


def commit(store, *writes):
    tx = Transaction()
    for statement in writes:
        tx.write(statement)
    if error := commit_together(store, [tx])[0]:
        raise error


def until_blocked():
    deadline = time.monotonic() + 60
    while not sql(
        None, "SELECT 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()"
    ):
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_restart_goes_unnoticed_and_nothing_goes_ahead_while_the_server_is_down(project, monkeypatch):
    with Server() as server:
        monkeypatch.setenv("CHECKREIN_DB", server.database())
        harness = with_act(project).load()
        held = harness.decide_sync("infra", request(environment="production"), actor=ANA)
        server.restart()
        assert harness.decide_sync("infra", request("r2"), actor=ANA).status == "done"
        server.stop(crash=True)
        with pytest.raises(StoreError, match="Nothing goes ahead") as refused:
            harness.approve_sync(held.approvals[0], actor=BO, resume=True)
        doctor = project.cli("doctor")
        assert (doctor.code, acts(project)) == (2, ["r2"])
        assert PASSWORD not in f"{refused.value}{doctor}"
        server.start()
        assert harness.approve_sync(held.approvals[0], actor=BO, resume=True).status == "done"
        assert harness.audit_verify_sync().ok


@pytest.mark.parametrize("silent", [False, True], ids=["cut", "silent"])
def test_a_commit_whose_answer_is_lost_is_neither_a_success_nor_done_again(postgres, database, monkeypatch, silent):
    def relay(source, sink):
        with suppress(OSError):
            while (data := source.recv(65536)) and b"C\0\0\0\x0bCOMMIT" not in data:
                sink.sendall(data)
            if not silent:
                sink.shutdown(socket.SHUT_RDWR)

    def serve():
        with listener.accept()[0] as client, socket.create_connection(("127.0.0.1", postgres.server.port)) as server:
            threading.Thread(target=relay, args=(server, client), daemon=True).start()
            relay(client, server)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        relayed = Postgres(database.replace(f":{postgres.server.port}/", f":{listener.getsockname()[1]}/"))
        monkeypatch.setattr("checkrein.journal.database.TIMEOUT_SECONDS", 1 if silent else 60)
        with pytest.raises(StoreError, match="may or may not be on record"):
            commit(relayed, "INSERT INTO checks VALUES ('a', 'b')")
        assert until(lambda: sql(None, "SELECT * FROM checks")) == [("a", "b")]


def test_the_loser_of_a_deadlock_goes_again(database):
    store = Postgres(f"{database}?options=-cdeadlock_timeout%3D20ms")
    sql(None, "INSERT INTO balances VALUES ('a', 0, 0, 0), ('b', 0, 0, 0)")
    add = "UPDATE balances SET spent = spent + 1 WHERE account = '{}'".format
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda order: commit(store, add(order[0]), "SELECT pg_sleep(0.5)", add(order[1])), ["ab", "ba"]))
    assert sql(None, "SELECT spent FROM balances") == [(2,)] * 2


def test_an_open_reservation_with_no_cap_holds_up_no_other_run(project, database):
    harness = project.decision(model="price = { input = 1, output = 1 }").load()
    store, day = harness._kernel.journal.database, harness._kernel.clock.stamp()[:10]
    with psycopg.connect(database) as other:
        other.execute("LOCK TABLE switches IN ROW SHARE MODE")
        other.execute("INSERT INTO balances VALUES (%s, 1000, 0, 5)", [f"{day} all"])
        assert harness.decide_sync("infra", request(), actor=ANA).status == "done"
    assert balances.balance(store, f"{day} all")[1] == 5


def test_the_feed_does_not_go_past_an_event_that_is_committed_late(project, database):
    harness = project.decision().load()
    first = harness.decide_sync("infra", request(), actor=ANA).run
    store = harness._kernel.journal.database
    place = feed.end(store)
    with psycopg.connect(database) as slow:
        slow.execute("INSERT INTO events VALUES (%s, 100, '', 'resumed', '{}')", [first])
        second = harness.decide_sync("infra", request(), actor=ANA).run
        assert feed.since(store, place, None) == ([], place)
    entries, _ = feed.since(store, place, None)
    assert (entries[0].seq, {entry.run for entry in entries[1:]}) == (100, {second})


def test_a_child_that_starts_during_its_parent_s_cancel_sees_it(project, database):
    harness = project.decision().load()
    kernel, run = harness._kernel, harness.decide_sync("infra", request(environment="production"), actor=ANA).run
    queries.require_not_cancelled(tx := Transaction(), run)
    with ThreadPoolExecutor() as pool, psycopg.connect(database) as cancelling:
        cancelling.execute("SELECT 1 FROM events WHERE run = %s AND seq = 1 FOR UPDATE", [run])
        child = pool.submit(commit_together, kernel.journal.database, [tx])
        until_blocked()
        cancelling.execute("UPDATE runs SET status = 'cancelled'")
    assert isinstance(child.result(60)[0], WriteConflict)


def test_a_sign_in_during_a_revocation_leaves_no_session(project, database):
    harness = project.decision().load()
    secret = harness.token_add_sync("ci", "viewer", actor=BO).secret
    with ThreadPoolExecutor() as pool, psycopg.connect(database) as revoking:
        revoking.execute("SELECT 1 FROM latches FOR UPDATE; DELETE FROM tokens")
        session = pool.submit(asyncio.run, tokens.sign_in(harness._kernel, secret))
        until_blocked()
    assert session.result(60) is None


def test_a_stream_is_one_snapshot(database):
    store = Postgres(database)
    sql(None, "INSERT INTO latches SELECT generate_series(1, 1200)")
    rows = store.stream("SELECT name FROM latches")
    next(rows)
    sql(None, "DELETE FROM latches")
    assert len(list(rows)) == 1199


def test_commits_wait_for_the_disk_and_order_is_by_byte_whatever_the_server_s_defaults(postgres):
    url = postgres.server.database(migrated=False, options="LOCALE_PROVIDER icu ICU_LOCALE 'en'")
    store = Postgres(f"{url}?options=-csynchronous_commit%3Doff%20-cdefault_transaction_isolation%3Dserializable")
    shown = store.rows("SHOW synchronous_commit") + store.rows("SHOW transaction_isolation")
    assert shown == [("on",), ("read committed",)]
    commit(store, "INSERT INTO latches VALUES ('a'), ('B'), ('a b'), ('a!')")
    assert store.rows("SELECT name FROM latches ORDER BY name") == [("B",), ("a",), ("a b",), ("a!",)]


@pytest.mark.databases("sqlite", "postgres")
def test_the_longest_names_a_nul_and_a_fortune_are_kept_as_they_are(project):
    wide = "".join(chr(0x20000 + 97 * n) for n in range(256))
    actor, flow = Actor(wide, wide[::-1]), 'id_field = "id"\nlimits = { rate = "5/h", usd_per_day = 1000000 }'
    harness = project.decision(model="price = { input = 10000, output = 10000 }", flow=flow).load()
    given = request(wide * 20, what="a\0b" + wide * 300)
    result = harness.decide_sync("infra", given, actor=actor)
    assert (result.status, harness.show_sync(result.run)["request"]) == ("done", given)
    assert harness.costs_sync(by=["tenant"])[0].cost_usd == result.cost_usd
    assert harness._kernel.journal.database.rows("SELECT 1 FROM runs WHERE name = :name", name="infra\0x") == []


@pytest.mark.parametrize(
    ("old", "new", "code", "said"),
    [
        (PASSWORD, "hunter22", 1, "password authentication failed"),
        (PASSWORD, "x@hunter22", 2, "%40"),
        (PASSWORD, "hunter22/hunter22", 2, "%2F"),
        (PASSWORD, "hunter22%zz", 2, "%25"),
        ("/journal_", "/missing_", 1, "does not exist"),
    ],
)
def test_a_url_that_does_not_work_is_explained_without_its_password(
    project, database, monkeypatch, old, new, code, said
):
    monkeypatch.setenv("CHECKREIN_DB", database.replace(old, new))
    ran = decide(project.decision())
    assert (ran.code, said in ran.err) == (code, True), ran.err
    assert "hunter22" not in ran.out + ran.err
    assert PASSWORD not in ran.out + ran.err


def test_a_read_only_server_can_be_read_and_approves_nothing(project, database, monkeypatch):
    held = with_act(project).load().decide_sync("infra", request(environment="production"), actor=ANA)
    monkeypatch.setenv("CHECKREIN_DB", f"{database}?options=-cdefault_transaction_read_only%3Don")
    ran = project.cli("approve", held.approvals[0], "--resume", "--as", "bo")
    assert (ran.code, "read-only" in ran.err, acts(project)) == (1, True, [])
    assert (project.cli("audit", "verify").code, project.cli("doctor").code) == (0, 2)


def test_another_encoding_and_a_newer_format_are_refused(project, postgres, monkeypatch):
    monkeypatch.setenv("CHECKREIN_DB", postgres.server.database(migrated=False, options="ENCODING 'LATIN1'"))
    assert "created with UTF8" in decide(project.decision()).err
    monkeypatch.setenv("CHECKREIN_DB", postgres.server.database())
    sql(project, "UPDATE alembic_version SET version_num = '9999'")
    assert "newer format 9999" in decide(project).err


def test_doctor_names_the_server_the_key_and_what_could_lose_records(project):
    ran = project.decision().cli("doctor", "--json")
    said = {line["check"]: line["message"] for line in ran.lines}
    assert said["journal"].startswith("postgresql://checkrein@127.0.0.1:")
    assert ("fsync off" in said["database"], "CHECKREIN_SIGNING_KEY" in said["signing key"], ran.code) == (
        True,
        True,
        0,
    )
