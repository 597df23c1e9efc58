"""A run with something of everything, and a process that forks copies of itself to be killed in the middle of it."""

import asyncio
import json
import os
import signal
import sys
import time
import traceback
from pathlib import Path
from types import SimpleNamespace

from checkrein import Actor, Config, Context, Harness, tool
from checkrein.journal import writer

from support.agents import call, calls, final

SCRIPTS = {
    "support": [
        calls(call("lookup", order=7), call("lookup", order=8)),
        calls(call("pay", what="postage"), call("refund", what="order 7"), call("label", what="urgent")),
        calls(call("ask_billing", goal="Settle order 8.")),
        final(),
    ],
    "billing": [calls(call("pay", what="voucher"), call("refund", what="order 8")), final()],
}
PAYMENTS = ["order 7", "order 8", "postage", "voucher"]
CENTS = sum(map(len, SCRIPTS.values()))
"""Each answer costs its worst case, a cent, so a cap of this many leaves no room for a call that is lost."""


class World:
    """What really happened, kept apart from the journal. `moment` is called wherever a death is of interest."""

    def __init__(self, root, moment=lambda name: None):
        self.root, self.moment = Path(root), moment

    def note(self, kind, what):
        if kind != "bill":
            self.moment(f"before {kind}")
        with (self.root / kind).open("a") as file:
            file.write(f"{what}\n")
        self.moment(f"after {kind}")

    def read(self, kind):
        return (self.root / kind).read_text().splitlines() if (self.root / kind).exists() else []


@tool(read_only=True)
def lookup(order: int) -> dict:
    return {"order": order}


@tool(floor="auto_approve")
def pay(what: str, context: Context) -> str:
    context.deps.note("payment", what)
    return "paid"


def refund(what: str, context: Context) -> str:
    return pay(what, context)


@tool(floor="auto_approve", idempotent=True)
def label(what: str, context: Context) -> str:
    context.deps.note("label", context.idempotency_key)
    return "labelled"


def all_paid(evidence, context: Context):
    return [f"{what} is unpaid" for what in PAYMENTS if what not in context.deps.read("payment")]


def open_harness(world, cents=CENTS):
    def model(prompt):
        world.note("bill", prompt.speaker)
        return SCRIPTS[prompt.speaker][prompt.turn] | {"tokens": {"output": 10}}

    common = {"model": "main", "instructions": "Help."}
    support = {"id_field": "ticket", "verify": ["all_paid"], "limits": {"usd": f"0.{cents:02}"}}
    config = Config(
        root=world.root,
        models={"main": {"use": model, "max_output_tokens": 10, "price": {"input": 0, "output": 1000}}},
        agents={
            "support": common | support | {"tools": [lookup, pay, refund, label, "agent:billing"]},
            "billing": common | {"tools": [pay, refund]},
        },
        gates={"all_paid": {"kind": "python", "check": all_paid}},
    )
    return Harness(config)


async def see_through(harness, world):
    """Deliver the ticket, approve all that waits, and tell the truth about each unknown outcome."""
    ana, bo = Actor("ana"), Actor("bo")
    result = await harness.run("support", "Settle both orders.", input={"ticket": 1}, actor=ana, deps=world)
    for _ in range(5):
        if result.status != "waiting":
            break
        for approval in await harness.approvals():
            happened = approval.unknown_outcome and approval.args["what"] in world.read("payment")
            await harness.approve(approval.id, actor=bo, happened=happened)
        result = await harness.resume(result.run, actor=ana, deps=world)
    return result


def watch_commits(moment):
    """Call `moment` just before and just after each commit, on the thread that makes it. Returns how to stop."""
    attempt = writer._attempt

    def watched(database, batch):
        def transact(locks, queries, plan):
            def planned(answers):
                writes = plan(answers)
                moment("before commit")
                return writes

            database.transact(locks, queries, planned)
            moment("after commit")

        return attempt(SimpleNamespace(transact=transact, shard=database.shard, shared=database.shared), batch)

    writer._attempt = watched
    return lambda: setattr(writer, "_attempt", attempt)


def work(root, moment):
    undo = watch_commits(moment)
    try:
        harness = open_harness(world := World(root, moment))
        asyncio.run(see_through(harness, world))
        asyncio.run(harness.close())
    finally:
        undo()


def crash(root, url, number, delay):
    """Kill a process at the moment with this number, or `delay` seconds after it. Returns how it ended."""
    reached, tell = os.pipe()
    if not (victim := os.fork()):
        os.environ["CHECKREIN_DB"] = url
        passed = iter(range(10_000))

        def moment(name):
            if next(passed) == number:
                if delay is None:
                    os.kill(os.getpid(), signal.SIGKILL)
                os.write(tell, b".")

        try:
            work(root, moment)
            time.sleep(5)  # A kill that comes late still finds it.
        except BaseException:
            traceback.print_exc()
        os._exit(1)
    os.close(tell)
    if os.read(reached, 1):
        time.sleep(delay)
        os.kill(victim, signal.SIGKILL)
    os.close(reached)
    return os.waitstatus_to_exitcode(os.waitpid(victim, 0)[1])


if __name__ == "__main__":
    # One whole run names the moments, and loads all that the copies would otherwise have to.
    moments = []
    work(sys.argv[1], moments.append)
    print(json.dumps(moments), flush=True)
    import checkrein.journal.postgres  # noqa: F401

    for line in sys.stdin:
        print(crash(*json.loads(line)), flush=True)
