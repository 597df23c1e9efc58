"""Running counts of what rules, models, people and gates did, so that a report need not read the journal."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from checkrein.core.events import Approved, Checked, Event, Expired, Rejected, Ruled
from checkrein.core.state import State
from checkrein.journal.database import Database
from checkrein.journal.transaction import Transaction

_ADD = """INSERT INTO tallies VALUES (:tenant, :about, :name, :what, :shard, 1, :at, :run, :seq)
    ON CONFLICT (tenant, about, name, what, shard)
    DO UPDATE SET times = tallies.times + 1, at = :at, run = :run, seq = :seq"""
_Mark = tuple[str, str, str]
"""A `rule`, a `flow` or a `gate`; its name; and what happened. An `overlap` is a further rule on the same proposal."""


class Tally(NamedTuple):
    """How often something happened, with the time and the place of the latest."""

    at: str
    run: str
    seq: int
    about: str
    name: str
    what: str
    times: int


def count(tx: Transaction, state: State, event: Event) -> None:
    if isinstance(event, Ruled):
        marks = sorted(_ruled(state, event))
    elif isinstance(event, Checked):
        marks = sorted(_checked(event))
    elif isinstance(event, (Approved, Rejected, Expired)):
        marks = sorted(_answered(state, event))
    else:
        return
    # In order, so that two writers take the rows' locks in the same order.
    for about, name, what in marks:
        where = {"tenant": state.actor.tenant or "", "at": event.at, "run": state.run, "seq": event.seq}
        tx.write(_ADD, about=about, name=name, what=what, shard=tx.shard, **where)
        if about == "gate" and what in ("blocked", "informed"):
            tx.write("INSERT INTO refusals VALUES (:run, :seq, :tenant)", **where)


def _fired(ruled: Ruled) -> Iterator[tuple[str, str]]:
    """Each rule, with the rung that it set or else `outranked`."""
    for rule, fired in zip(ruled.rules, ruled.fired, strict=False):
        yield rule, fired["rung"] if fired["rung"] == ruled.rung else "outranked"


def _ruled(state: State, event: Ruled) -> Iterator[_Mark]:
    """A proposal counts once for a rule, however often it is ruled on again."""
    if not (event.rules or event.recommended):
        return
    earlier = [ruled for ruled in state.proposals[event.proposal].rulings if ruled.seq < event.seq]
    if event.recommended and not earlier:
        yield "flow", state.name, "followed" if event.recommended == event.rung else "overridden"
    counted = {rule for ruled in earlier for rule in ruled.rules}
    new = [(rule, what) for rule, what in _fired(event) if rule not in counted]
    yield from (("rule", rule, what) for rule, what in new)
    deciding, again = (
        [what for _, what in new if what == event.rung],
        any(r.rules and r.rung == event.rung for r in earlier),
    )
    yield from (("overlap", "", what) for what in deciding[not again :])


def _answered(state: State, event: Approved | Rejected | Expired) -> Iterator[_Mark]:
    """The last answer to an approval counts for the rules that asked for it."""
    approval = state.approvals[event.approval]
    if approval.unknown_outcome or (isinstance(event, Approved) and event.needs):
        return
    what = "edited" if isinstance(event, Approved) and approval.edits else event.kind
    for ruled in [one for one in state.proposals[approval.proposal].rulings if one.seq < approval.opened.seq][-1:]:
        yield from (("rule", rule, what) for rule, rung in _fired(ruled) if rung != "outranked")
        if ruled.recommended:
            yield "flow", state.name, what


def _checked(event: Checked) -> Iterator[_Mark]:
    if event.proof:
        yield "gate", event.gate, f"proof {event.proof}"
    # While a sign-off is awaited, nobody has said no.
    if not (event.proving or event.cached or event.approval or event.status == "skipped"):
        refused = "blocked" if event.blocking else "informed"
        yield "gate", event.gate, refused if event.status == "failed" else event.status


def _own(tenant: str | None) -> tuple[str, dict[str, Any]]:
    return ("1 = 1", {}) if tenant is None else ("tenant = :tenant", {"tenant": tenant})


def read(database: Database, tenant: str | None) -> list[Tally]:
    """Those that were last added to come last. One count may be spread over several, by tenant and by shard."""
    where, values = _own(tenant)
    rows = database.rows(f"SELECT {', '.join(Tally._fields)} FROM tallies WHERE {where}", **values)
    return sorted(map(Tally._make, rows))


def refusals(database: Database, tenant: str | None, most: int) -> list[tuple[str, int]]:
    """Where gates last said no, oldest first."""
    where, values = _own(tenant)
    sql = f"SELECT run, seq FROM refusals WHERE {where} ORDER BY run DESC, seq DESC LIMIT :most"
    return database.rows(sql, most=most, **values)[::-1]
