"""Running counts of what rules, models, people and gates did, so that a report need not read the journal."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from checkrein.core.events import Event
from checkrein.core.state import State
from checkrein.journal.database import Database, Transaction

COUNTED = frozenset({"ruled", "approved", "rejected", "expired", "checked"})
_ADD = """INSERT INTO tallies VALUES (:tenant, :about, :name, :what, :shard, 1, :at, :run, :seq)
    ON CONFLICT (tenant, about, name, what, shard)
    DO UPDATE SET times = tallies.times + 1, at = :at, run = :run, seq = :seq"""
_Mark = tuple[str, str, str]
"""A `rule`, a `flow` or a `gate`; its name; and what happened."""


class Tally(NamedTuple):
    """With the time and the place of the latest."""

    at: str
    run: str
    seq: int
    about: str
    name: str
    what: str
    times: int


def count(tx: Transaction, state: State, event: Event) -> None:
    marks = list({"ruled": _ruled, "checked": _checked}.get(event.kind, _answered)(state, event))
    if not marks:
        return
    where = {"tenant": state.started.facts["tenant"] or "", "at": event.at, "run": state.run, "seq": event.seq}
    # In order, so that two writers take the rows' locks in the same order.
    tx.send_each(
        _ADD,
        [
            {"about": about, "name": name, "what": what, "shard": tx.shard, **where}
            for about, name, what in sorted(marks)
        ],
    )
    if any(about == "gate" and what in ("blocked", "informed") for about, _, what in marks):
        tx.send("INSERT INTO refusals VALUES (:run, :seq, :tenant)", **where)


def _fired(ruled: Event) -> Iterator[tuple[str, str]]:
    """Each rule, with the rung that it set or else `outranked`."""
    for rule, fired in zip(ruled.facts["rules"], ruled.content.get("fired", ()), strict=False):
        yield rule, fired["rung"] if fired["rung"] == ruled.facts["rung"] else "outranked"


def _ruled(state: State, event: Event) -> Iterator[_Mark]:
    """A proposal counts once for a rule, however often it is ruled on again."""
    facts = event.facts
    if not (facts["rules"] or facts.get("recommended")):
        return
    earlier = [ruled for ruled in state.proposals[facts["proposal"]].rulings if ruled.seq < event.seq]
    if facts.get("recommended") and not earlier:
        yield "flow", state.name, "followed" if facts["recommended"] == facts["rung"] else "overridden"
    counted = {rule for ruled in earlier for rule in ruled.facts["rules"]}
    yield from (("rule", rule, what) for rule, what in _fired(event) if rule not in counted)


def _answered(state: State, event: Event) -> Iterator[_Mark]:
    """The last answer to an approval counts for the rules that asked for it."""
    hold = state.approvals[event.facts["approval"]]
    if hold.unknown_outcome or event.facts.get("needs"):
        return
    edited = event.kind == "approved" and any(answer.facts.get("edited") for answer in hold.answers)
    what = "edited" if edited else event.kind
    for ruled in [ruled for ruled in state.proposals[hold.proposal].rulings if ruled.seq < hold.opened.seq][-1:]:
        yield from (("rule", rule, what) for rule, rung in _fired(ruled) if rung != "outranked")
        if ruled.facts.get("recommended"):
            yield "flow", state.name, what


def _checked(_state: State, event: Event) -> Iterator[_Mark]:
    facts = event.facts
    if "proof" in facts:
        yield "gate", facts["gate"], f"proof {facts['proof']}"
    # While a sign-off is awaited, nobody has said no.
    if not (facts["proving"] or facts["cached"] or facts["approval"] or facts["status"] == "skipped"):
        refused = "blocked" if facts["blocking"] else "informed"
        yield "gate", facts["gate"], refused if facts["status"] == "failed" else facts["status"]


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
