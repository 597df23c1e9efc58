"""Off is off: the switch is read in the transaction that records each call, so no process can miss it."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Literal

from checkrein.core.actors import Actor
from checkrein.core.errors import NotAllowed, StoreError
from checkrein.core.events import Switched
from checkrein.core.status import Stop
from checkrein.journal import db_locks, queries
from checkrein.journal.queries import Switch
from checkrein.journal.store import reading
from checkrein.journal.tables import ALL
from checkrein.journal.transaction import Transaction
from checkrein.kernel.admin_runs import record_in_turn
from checkrein.kernel.kernel import Kernel
from checkrein.kernel.run import Run

MOVES_SEARCHED = 200
_EMPTY = ("", "0", "false", "no", "off")
"""Whoever writes one of these does not mean to say yes."""


class SwitchedOff(Exception):
    """A commit was refused, as the call that it would record is off."""

    def __init__(self, stop: Stop, switches: dict[str, Switch]) -> None:
        self.stop, self.switches = stop, switches


def is_set(variable: str) -> bool:
    return os.environ.get(variable, "").strip().lower() not in _EMPTY


def stopped_by(switches: dict[str, Switch], names: Iterable[str]) -> Stop | None:
    for name in (ALL, *names) if switches else ():
        if switch := switches.get(name):
            what = "Everything" if name == ALL else name
            return Stop("off", f"{what} was switched off by {switch.actor} at {switch.at}.")
    return None


def why_off(kernel: Kernel, switches: dict[str, Switch], flow: str, *names: str) -> Stop | None:
    """Whether a flow, or the tool or model that it is about to call, is off."""
    config = kernel.config.flows.get(flow)
    if config and config.enabled_by and not is_set(config.enabled_by):
        return Stop("off", f"{flow} is off until the environment variable {config.enabled_by} is set.")
    return stopped_by(switches, (flow, *names))


def run_is_off(run: Run, switches: dict[str, Switch], *names: str) -> Stop | None:
    """A child is off while any run above it is."""
    for _, flow in run.state.lineage:
        if off := why_off(run.kernel, switches, flow):
            return off
    return why_off(run.kernel, switches, run.state.name, *names)


def require_on(tx: Transaction, run: Run, *names: str) -> None:
    """The commit raises SwitchedOff if the run is off, or one of these tools or models."""

    def check(switches: dict[str, Switch]) -> None:
        if mode := run.kernel.eval_mode:
            switches = switches | mode.switches()
        if off := run_is_off(run, switches, *names):
            raise SwitchedOff(off, switches)

    queries.check_switches(tx, check)


def switched_off(kernel: Kernel) -> list[str]:
    return list(queries.switches(kernel.journal.database))


def moves(kernel: Kernel, by: str | None = None) -> Iterator[Switched]:
    """Each time that a switch was moved, newest first."""
    journal = kernel.journal
    for run in queries.run_ids(
        journal.database, tenant=None, name="switch", requester=by, admin=True, newest_first=True
    ):
        with suppress(StoreError), reading(run):
            if isinstance(moved := journal.event(run, 2), Switched):
                yield moved


def reason_for(kernel: Kernel, switch: Switch) -> str:
    """Read from the record of the move, since a reason is content and can be pruned."""
    recent = islice(moves(kernel, switch.actor), MOVES_SEARCHED)
    return next((str(moved.reason) for moved in recent if (moved.at, moved.target) == (switch.at, switch.name)), "")


async def flip(kernel: Kernel, name: str, to: Literal["off", "on"], actor: Actor, reason: str) -> Run:
    if actor.tenant is not None:
        raise NotAllowed("the off switch applies to every tenant, so an actor with a tenant cannot use it")
    said = f"{'Everything' if name == ALL else name} is {to}."
    if to == "on" and name != ALL and ALL in await kernel.query(queries.switches):
        said = f"{name} stays off because everything is switched off; run checkrein on --all."

    def move(run: Run, tx: Transaction) -> str:
        tx.locks.append(db_locks.MOVING_SWITCHES)
        run.record(Switched(target=name, to=to, by=actor, reason=reason))
        return said

    return await record_in_turn(kernel, "switch", actor, move)
