"""A journal with every kind of run. `PYTHONPATH=tests python -m release.sample` stores one in stores/.

A stored one is never made again once its version is released. A new version gets a folder of its own, which starts as
a copy of the last one's `project`.
"""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing, suppress
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from checkrein import Actor, Attachment, Context, Harness, tool
from checkrein.hosts.hook import Hooks
from checkrein.kernel.threads import blocking
from checkrein.testing import Clock

from support.attachments import png
from support.postgres import Server

STORES = Path(__file__).with_name("stores")
ANA, BO, ZED = Actor("ana"), Actor("bo"), Actor("zed", tenant="acme")
MADE = datetime(2025, 1, 6, 9, tzinfo=UTC)
"""Long past, so that whatever reads the real clock by mistake finds every grant and approval expired."""
KEPT = ("name", "status", "output", "approvals", "waits", "cost_usd", "tokens", "actor", "tenant", "started")
LABEL = "A throw-away key. It signs only the sample journal beside it, and protects nothing.\n"
_GIT = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    **{f"GIT_{who}_NAME": "Ana" for who in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{who}_EMAIL": "ana@shop.example" for who in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{who}_DATE": "2026-01-01T00:00:00Z" for who in ("AUTHOR", "COMMITTER")},
}


@tool(floor="auto_approve")
def pay(amount: int, context: Context) -> str:
    context.deps.append(f"pay {amount}")
    return "paid"


def lay_out(store, root):
    """The project, and the team's repository, whose one commit has the same id wherever it is made."""
    shutil.copytree(store / "project", root, dirs_exist_ok=True)
    (repo := root / "repo").mkdir()
    (repo / "greeting.txt").write_bytes(b"Hi\n")
    for words in ("init --object-format=sha1", "add --all", "commit --message Start"):
        env = {"PATH": os.environ["PATH"]} | _GIT
        subprocess.run(["git", *words.split()], cwd=repo, env=env, check=True, capture_output=True)


def restore(store, root):
    """The project with its state folder, as the version that made it left them."""
    lay_out(store, root)
    (state := root / ".checkrein").mkdir(mode=0o700)
    shutil.copyfile(store / "throw-away-keys.pem", state / "keys.pem")
    with closing(sqlite3.connect(state / "journal.db")) as database:
        database.executescript((store / "journal.sql").read_text("utf-8") + "PRAGMA journal_mode=WAL;")


def record(harness):
    """Returns the runs that the tests go on with, and the credentials that were handed out."""
    acting, runs = {"actor": ANA, "deps": []}, {}

    def decide(id, environment="staging", name="infra", actor=ANA):
        return harness.decide_sync(name, {"id": id, "environment": environment}, actor=actor, deps=[])

    def suggest(id):
        return harness.suggest_sync("rename", {"id": id, "title": "Summary"}, **acting)

    def approve(result):
        return harness.approve_sync(result.approvals[0], actor=BO, deps=[], resume=True)

    runs["pruned"] = decide("old")
    harness.audit_prune_sync(actor=BO, older_than="0s")
    runs["decided"] = decide("routine", actor=ZED)
    approve(decide("approved", "production"))
    harness.reject_sync(decide("rejected", "production").approvals[0], actor=BO, reason="Use staging.")
    harness.cancel_sync(decide("cancelled", "production").run, actor=ANA)
    runs["held"], runs["timer"] = decide("held", "production"), decide("timer")
    for id in ("cut-off-1", "cut-off-2"):
        with suppress(KeyboardInterrupt):
            decide(id)
    first, runs["interrupted"] = harness.runs_sync(status="interrupted")
    runs["unknown outcome"] = harness.resume_sync(first.run, **acting)

    harness.undo_sync(harness.accept_sync(suggest(1).grant, **acting).run, **acting)
    runs["accepted"] = harness.accept_sync(suggest(2).grant, edit={"title": "Sum up"}, **acting)
    runs["suggested"] = suggest(3)

    token = harness.token_add_sync("ci", "viewer", actor=BO).secret
    revoked = harness.token_add_sync("former", "admin", actor=BO).secret
    harness.token_revoke_sync("former", actor=BO)
    harness.audit_key_rotate_sync(actor=BO)

    approve(harness.run_sync("support", "Refund order 7.", **acting))
    runs["parent"] = harness.run_sync("support", "Refund order 7.", **acting)
    runs["event"] = harness.run_sync("builder", "Build main.", key="delivery-1", **acting)
    harness.signal_sync(harness.run_sync("builder", "Build again.", **acting).run, "ci", resume=True, **acting)
    approve(harness.run_sync("product", "Greet properly.", **acting))
    runs["team"] = harness.run_sync("product", "Greet properly.", **acting)
    runs["sign-off"] = harness.result_sync(harness.check_sync("editor", **acting).gates[0].approval.split("-")[0])

    guarded = harness.guard(pay, session="desk", **acting)
    guarded(5), guarded(500)
    runs["held call"] = next(one for one in harness.approvals_sync() if one.tool == "pay")
    guarded(700)
    standing = next(one for one in harness.approvals_sync() if one.args == {"amount": 700})
    harness.approve_sync(standing.id, actor=BO, always=True)
    guarded(700)
    blocking(hook)(harness.config.root)

    chat = harness.chat("desk", id="c-1", **acting)
    chat.confirm_sync(*chat.send_sync("It came broken.", attachments=[Attachment(png(), "box.png")]).approvals)
    runs["conversation"] = chat.send_sync("So did the lid.", key="m-2")

    harness.off_sync("infra", actor=BO)
    harness.on_sync("infra", actor=BO)
    harness.off_sync("retired", actor=BO, reason="It is not in use.")
    runs["off"] = decide("late", name="retired")
    named = {name: result.run for name, result in runs.items()}
    return {"named": named, "grant": runs["suggested"].grant, "token": token, "revoked": revoked}


async def hook(root):
    hooks, call = Hooks(root), {"tool_name": "Bash", "tool_input": {"command": "ls"}}
    for event, fields in (("SessionStart", {}), ("PreToolUse", call), ("Stop", {})):
        payload = json.dumps({"session_id": "s1", "hook_event_name": event, **fields})
        await hooks.answer("claude", payload.encode(), cwd="/", actor=ANA)
    await hooks.close()


def dump_from_postgres(root, clock):
    """The same journal, as this version lays it out on PostgreSQL."""
    with Server() as server:
        harness = Harness.load(root, clock=clock, database=(url := server.database(migrated=False)))
        assert harness.audit_copy_sync(actor=BO).ok
        harness.close_sync()
        return server.dump(url)


def make(store, root):
    lay_out(store, root)
    harness = Harness.load(root, clock=(clock := Clock(MADE)))
    notes = {"made": clock.now().isoformat(), **record(harness)}
    notes["runs"] = {one.run: {key: one.to_json()[key] for key in KEPT} for one in harness.runs_sync()}
    checkpoint = harness.audit_checkpoint_sync()
    harness.close_sync()
    with closing(sqlite3.connect(root / ".checkrein" / "journal.db")) as database:
        dump = "".join(f"{line}\n" for line in database.iterdump())
    on_postgres = dump_from_postgres(root, clock)
    for path in (root, Path.cwd(), Path(sys.prefix)):
        if len(path.parts) > 1 and str(path) in dump:
            sys.exit(f"The journal holds the path {path}, so nothing was written.")
    (store / "journal.sql").write_text(dump, "utf-8")
    (store / "postgres.sql").write_text(on_postgres, "utf-8")
    (store / "throw-away-keys.pem").write_text(LABEL + (root / ".checkrein" / "keys.pem").read_text())
    for name, value in (("notes", notes), ("checkpoint", checkpoint)):
        (store / f"{name}.json").write_text(json.dumps(value, indent=1) + "\n")


if __name__ == "__main__":
    for name in [name for name in os.environ if name.startswith("CHECKREIN_")]:
        del os.environ[name]
    if ((folder := STORES / version("checkrein")) / "journal.sql").exists():
        sys.exit(f"{folder} has a journal. If that version is not released yet, delete journal.sql and run this again.")
    with tempfile.TemporaryDirectory() as scratch:
        make(folder, Path(scratch).resolve())
