"""Every journal that a released version wrote still opens, verifies and goes on."""

import json
import sqlite3
from base64 import b64encode
from contextlib import closing
from datetime import datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import psycopg
import pytest
from pydantic import TypeAdapter
from release import sample
from release.sample import ANA, BO, ZED
from standardwebhooks import Webhook

from checkrein import AuditRecord, Checkpoint, Harness, ScriptLine, TeamResult
from checkrein.audit import search
from checkrein.harness import project_of
from checkrein.kernel import tokens
from checkrein.kernel.threads import blocking
from checkrein.testing import Clock

from support.workers import working

HOOK_KEY = "whsec_" + b64encode(b"a made-up key for these tests").decode()


@pytest.fixture
def received(monkeypatch):
    messages = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            messages.append(Webhook(HOOK_KEY).verify(body, dict(self.headers)))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket.listen(64)
        monkeypatch.setenv("SAMPLE_HOOK_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("SAMPLE_HOOK_KEY", HOOK_KEY)
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield messages
        server.shutdown()


class Opened:
    """A copy of a store, a minute after it was made."""

    def __init__(self, store, root):
        sample.restore(store, root)
        self.notes, self.checkpoint = json.loads((store / "notes.json").read_bytes()), store / "checkpoint.json"
        self.clock = Clock(datetime.fromisoformat(self.notes["made"]))
        self.clock.advance("1m")
        with closing(sqlite3.connect(root / ".checkrein" / "journal.db")) as database:
            [(self.records,)] = database.execute("SELECT COUNT(*) FROM events")
        self.harness = Harness.load(root, clock=self.clock)


@pytest.fixture(params=["on sqlite", "copied to postgres", "on postgres"])
def place(request):
    return request.param


@pytest.fixture(params=sorted(path.parent.name for path in sample.STORES.glob("*/project")))
def old(request, place, tmp_path, monkeypatch, received):
    store = sample.STORES / request.param
    if place != "on sqlite":
        url = request.getfixturevalue("postgres").server.database(migrated=False)
        monkeypatch.setenv("CHECKREIN_DB", url)
    if place == "on postgres":
        with psycopg.connect(url) as connection:
            connection.execute((store / "postgres.sql").read_bytes())
    opened = Opened(store, tmp_path)
    if place == "copied to postgres":
        assert opened.harness.audit_copy_sync(actor=BO).ok
    if place == "on postgres":
        (tmp_path / ".checkrein" / "journal.db").unlink()
    yield opened
    opened.harness.close_sync()


def test_it_verifies_and_every_run_reads_as_it_did(old, received):
    harness, notes = old.harness, old.notes
    verified = harness.audit_verify_sync(checkpoint=old.checkpoint)
    assert (verified.findings, verified.records) == ([], old.records)
    # 0.1 gave $0 for an outside agent's session, whose cost is not known.
    sessions = [run for run in notes["runs"] if harness.show_sync(run)["flow"] == "guard"]
    expected = notes["runs"] | {run: notes["runs"][run] | {"cost_usd": None} for run in sessions}
    assert {one.run: {key: one.to_json()[key] for key in sample.KEPT} for one in harness.runs_sync()} == expected
    assert [run for run in notes["runs"] if not harness.show_sync(run)["verified"]] == []
    assert not any(event["content"] for event in harness.show_sync(notes["named"]["pruned"])["events"])

    receipts = harness.receipts_sync()
    kinds = {receipt["flow"] for receipt in receipts if receipt["kind"] == "started"}
    assert kinds >= {"decision", "capability", "check", "sign_off", "agent", "team", "guard", "petition", "upkeep"}
    assert len({receipt["key"] for receipt in receipts if receipt.get("key")}) == 2
    [spent] = harness.costs_sync(by=())
    assert spent.calls == sum(receipt["kind"] == "answered" for receipt in receipts)
    assert {rule.rule for rule in harness.report_sync().rules if rule.fired} == {"production", "large-payment"}
    replay = harness.policy_replay_sync()
    assert (replay.judged > 0, replay.stricter, replay.looser) == (True, [], [])

    kernel = project_of(harness).kernel
    assert (tokens.holder(kernel, notes["token"]).name, tokens.holder(kernel, notes["revoked"])) == ("ci", None)
    again = harness.decide_sync("infra", {"id": "routine", "environment": "staging"}, actor=ZED)
    assert (again.run, again.repeat) == (notes["named"]["decided"], True)
    assert harness.run_sync("builder", "Build main.", key="delivery-1", actor=ANA).run == notes["named"]["event"]

    async def send():
        async with working(harness):
            pass

    blocking(send)()
    assert notes["runs"][notes["named"]["held"]]["approvals"][0] in [one["data"]["approval"] for one in received]


def test_its_people_rules_and_reasons_are_found_at_any_age(old, monkeypatch):
    monkeypatch.setattr(search, "NEWEST", 1)
    for words in (BO.id, "production", "use staging"):
        assert "rejected" in [run.status for run in old.harness.runs_sync(search=words)]


def test_every_unfinished_run_goes_on_to_its_end_and_no_effect_happens_twice(old):
    harness, run, effects = old.harness, old.notes["named"], []
    acting = {"actor": ANA, "deps": effects}

    def approve(name, **options):
        [approval] = harness.result_sync(run[name]).approvals
        harness.approve_sync(approval, actor=BO, deps=effects, resume=True, **options)
        return harness.result_sync(run[name])

    assert harness.accept_sync(old.notes["grant"], **acting).status == "done"
    assert harness.undo_sync(run["accepted"], **acting).status == "undone"
    assert approve("held").effect == "deployed"
    assert approve("unknown outcome", happened=True).status == "done"
    assert harness.resume_sync(run["interrupted"], **acting).status == "waiting"
    assert approve("interrupted", happened=True).status == "done"
    assert approve("parent").verified
    assert harness.signal_sync(run["event"], "ci", data={"ok": True}, resume=True, **acting).output == "It is built."
    assert approve("team").verified
    assert approve("sign-off").status == "done"
    assert harness.check_sync("editor", **acting).status == "done"
    approve("held call")
    assert harness.guard(sample.pay, session="desk", **acting)(500) == "paid"
    assert not harness.available_sync("retired")
    harness.on_sync("retired", actor=BO)
    assert harness.resume_sync(run["off"], **acting).status == "done"
    old.clock.advance("1h")
    assert harness.resume_sync(run["timer"], **acting).status == "done"

    assert effects == ["rename 3 to Write the summary", "restore 2 to Summary", "deploy held", "refund 80", "pay 500"]
    if "conversation" in run:
        go_on_with_what_came_after_the_first_release(harness, run)
    ends = {"done", "undone", "rejected", "cancelled", "unverified"}
    assert {one.status for one in harness.runs_sync()} == ends
    assert harness.audit_verify_sync(checkpoint=old.checkpoint).findings == []


def go_on_with_what_came_after_the_first_release(harness, run):
    chat = harness.chat("desk", id="c-1", actor=ANA, deps=(effects := []))
    assert chat.confirm_sync(*harness.result_sync(run["conversation"]).approvals).output == "That is done too."
    # The quota still counts the 30 that were credited before the journal was stored.
    assert chat.send_sync("And the spout.").approvals == []
    assert chat.messages_sync()[0].attachments == ["box.png"]
    assert harness.guard(sample.pay, session="desk", actor=ANA, deps=effects)(700) == "paid"
    assert effects == ["credit 15", "pay 700"]


def test_what_the_audit_returns_has_the_keys_and_types_that_it_declares(old):
    harness = old.harness

    def fits(kind, value):
        return TypeAdapter(kind).validate_python(value, strict=True, extra="forbid") == value

    assert [run for run in old.notes["runs"] if not fits(AuditRecord, harness.show_sync(run))] == []
    team = next(result for result in harness.runs_sync() if isinstance(result, TeamResult))
    assert fits(list[ScriptLine], harness.script_sync(team.run))
    assert fits(Checkpoint, harness.audit_checkpoint_sync())
