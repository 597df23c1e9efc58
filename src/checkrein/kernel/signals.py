"""Sending an outside event to a run. It calls no model and runs no effect."""

from contextlib import suppress
from typing import Any

from checkrein.core.actors import Actor
from checkrein.core.errors import InputError, NotAllowed
from checkrein.core.state import State
from checkrein.core.status import RESUMABLE
from checkrein.core.values import canonical, dumps, quote
from checkrein.core.waits import event_name, same_event
from checkrein.journal.database import WriteConflict
from checkrein.kernel.approvals import lapse
from checkrein.kernel.flow import FlowOf
from checkrein.kernel.kernel import Kernel
from checkrein.kernel.run import Run
from checkrein.kernel.starts import admit, checked_key
from checkrein.kernel.waits import elapse

LARGEST_DATA = 256 * 2**10
MOST_KEPT = 100
"""Events that nothing has waited for yet, so that a sender cannot fill the journal."""


async def send(
    kernel: Kernel, flow_of: FlowOf, run_id: str, event: str, data: object, actor: Actor, key: str | None
) -> tuple[Run, bool]:
    """Returns the run, and whether this key had been used on it already."""
    facts: dict[str, Any] = {"event": event_name(event), **actor.facts()}
    admit(kernel, event, "the event's name").whole("the event's name")
    entry = admit(kernel, data, "the event's data")
    if len(dumps(entry.value).encode()) > LARGEST_DATA:
        raise InputError(f"the event's data is larger than the limit of {LARGEST_DATA // 2**10} KB")
    content = {} if entry.value is None else {"data": entry.value}
    facts |= {"scrubbed": True} if entry.scrubbed else {}
    while True:
        run = Run.load(kernel, run_id, actor)
        state = run.state
        if key is not None:
            facts["delivery"] = kernel.journal.blind(canonical([run.id, actor.tenant, actor.id, checked_key(key)]))
            if earlier := next((one for one in state.signals if one.facts.get("delivery") == facts["delivery"]), None):
                if earlier.facts["event"] != facts["event"] or not (state.pruned or earlier.content == content):
                    raise InputError(f"the key {quote(key)} was used for a different event; use a new one")
                return run, True
        _require_room(state, facts["event"])
        # An event that is late must not end a wait whose time is up.
        elapse(run)
        run.record_raw("signalled", dict(facts), content)
        with suppress(WriteConflict):
            if any(wait.end and wait.end.seq > run.head.seq for wait in state.parked.values()):
                await lapse(run, flow_of(state))
            else:
                run.commit()
            return run, False


def _require_room(state: State, event: str) -> None:
    if state.started.facts["flow"] not in ("decision", "agent", "team"):
        raise InputError(f"run {state.run} is not a decision's or an agent's, so it never waits for an event")
    if state.status not in RESUMABLE or state.pruned:
        raise NotAllowed(f"run {state.run} has already ended as {state.status}")
    waiting = [wait["run"] for wait in state.waits if same_event(wait["event"], event)]
    if state.run in waiting:
        return
    if waiting:
        raise InputError(f'it is run {waiting[0]}, below this one, that waits for "{event}"; send the event there')
    if state.started.facts["flow"] == "team":
        raise InputError(f"run {state.run} is a team's; send the event to the run of the role that waits for it")
    if len(state.unused_signals) >= MOST_KEPT:
        raise NotAllowed(f"run {state.run} already keeps {MOST_KEPT} events that nothing has waited for")
