"""Sending an outside event to a run. It calls no model and runs no effect."""

from contextlib import suppress

from checkrein.core.actors import Actor
from checkrein.core.errors import InputError, NotAllowed
from checkrein.core.events import Signalled
from checkrein.core.state import State
from checkrein.core.status import RESUMABLE
from checkrein.core.values import canonical, dumps, quote
from checkrein.core.waits import event_name, same_event
from checkrein.journal.database import WriteConflict
from checkrein.kernel.approvals import lapse
from checkrein.kernel.flow import FlowOf
from checkrein.kernel.kernel import FlowTraits, Kernel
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
    name, delivery = event_name(event), None
    admit(kernel, event, "the event's name").whole("the event's name")
    entry = admit(kernel, data, "the event's data")
    if len(dumps(entry.value).encode()) > LARGEST_DATA:
        raise InputError(f"the event's data is larger than the limit of {LARGEST_DATA // 2**10} KB")
    while True:
        run = await Run.load(kernel, run_id, actor)
        state = run.state
        if key is not None:
            delivery = kernel.journal.blind(canonical([run.id, actor.tenant, actor.id, checked_key(key)]))
            if earlier := next((one for one in state.signals if one.delivery == delivery), None):
                if earlier.event != name or not (state.pruned or earlier.data == entry.value):
                    raise InputError(f"the key {quote(key)} was used for a different event; use a new one")
                return run, True
        _require_room(kernel.traits_of(state), state, name)
        # An event that is late must not end a wait whose time is up.
        elapse(run)
        run.record(Signalled(event=name, by=actor, delivery=delivery, scrubbed=entry.scrubbed, data=entry.value))
        with suppress(WriteConflict):
            if any(wait.end and wait.end.seq > run.head.seq for wait in state.parked.values()):
                await lapse(run, flow_of(state))
            else:
                await run.commit()
            return run, False


def _require_room(traits: FlowTraits, state: State, event: str) -> None:
    if not traits.background:
        raise InputError(f"run {state.run} is of the kind {state.started.flow}, which never waits for an event")
    if state.status not in RESUMABLE or state.pruned:
        raise NotAllowed(f"run {state.run} has already ended as {state.status}")
    waiting = [wait["run"] for wait in state.waits if same_event(wait["event"], event)]
    if state.run in waiting:
        return
    if waiting:
        raise InputError(f'it is run {waiting[0]}, below this one, that waits for "{event}"; send the event there')
    if traits.has_roles:
        raise InputError(
            f"run {state.run} is a {state.started.flow}'s; send the event to the run of the role that waits for it"
        )
    if len(state.unused_signals) >= MOST_KEPT:
        raise NotAllowed(f"run {state.run} already keeps {MOST_KEPT} events that nothing has waited for")
