"""Lists runs, approvals, receipts and costs, as far as one actor may see them."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from checkrein.audit import search
from checkrein.core.actors import Actor
from checkrein.core.errors import InputError, NotFound, StoreError, hint
from checkrein.core.money import Tokens, to_nanos, to_usd
from checkrein.core.results import Approval, Printable, Result, TeamResult
from checkrein.core.state import State
from checkrein.core.status import STATUSES
from checkrein.core.values import to_text
from checkrein.flows.guard.flow import GUARD
from checkrein.flows.results import approval_of, is_an_approver, result_of
from checkrein.flows.team import team_progress
from checkrein.journal import chain, queries
from checkrein.journal.chain import BrokenChain, Receipt, Row
from checkrein.journal.queries import RunFilter
from checkrein.journal.store import RUN_ID, reading
from checkrein.kernel.kernel import Kernel
from checkrein.kernel.run import child_id, no_such_run, run_id_of

OnDamaged = Callable[[str], object] | None


@dataclass(frozen=True, kw_only=True)
class Cost(Printable):
    """The totals of a group of model calls. A field that they were not grouped by is None."""

    day: str | None = None
    flow: str | None = None
    tenant: str | None = None
    model: str | None = None
    cycle: str | None = None
    """The run of a team that the calls were for."""
    task: str | None = None
    role: str | None = None
    calls: int
    unpriced_calls: int
    """Calls of unknown price, which `cost_usd` leaves out."""
    cost_usd: str | None
    tokens: Tokens


def tenant_of(actor: Actor | None) -> str | None:
    return None if actor is None else actor.tenant


async def load_result(kernel: Kernel, state: State, *, repeat: bool = False) -> Result:
    """`result`, for an event loop. That of a run which has ended needs nothing from the journal."""
    waits = state.stopped is None or state.stopped.waits_below or state.stopped.waits_for
    if state.status == "running" or waits or _unfinished(state):
        return await kernel.read(result, kernel, state, repeat=repeat)
    return result_of(state, repeat=repeat)


def result(kernel: Kernel, state: State, *, repeat: bool = False) -> Result:
    """With what the journal says now of its waits and its children."""
    if alive := state.status == "running":
        # It may have finished, rather than died, since it was read.
        alive, state = kernel.journal.locks.held(state.run), kernel.journal.fold(kernel.journal.rows(state.run))
    found = _with_unfinished_children(kernel, state, result_of(state, alive=alive, repeat=repeat))
    if state.stopped and state.stopped.waits_below:
        found = replace(found, waits=[w for w in found.waits if queries.is_parked(kernel.journal.database, w["id"])])
    if state.stopped and state.stopped.waits_for:
        return replace(found, approvals=[id for id in found.approvals if queries.is_open(kernel.journal.database, id)])
    return found


def _unfinished(state: State) -> list[str]:
    return [key for key, proposal in state.proposals.items() if proposal.intent and not proposal.result]


def _with_unfinished_children(kernel: Kernel, state: State, found: Result) -> Result:
    """A child's spend reaches its parent's record only when it ends."""
    for key in _unfinished(state):
        if rows := kernel.journal.rows(child_id(kernel, state.run, key)):
            child = _read(kernel, rows)
            found = replace(found, cost_usd=_plus(found.cost_usd, child), tokens=found.tokens.plus(child.tokens))
            for task in found.tasks if isinstance(found, TeamResult) else ():
                if key in (team_progress.attempt(task["number"], tier) for tier in team_progress.TIERS):
                    task["runs"].append(child.run)
                    task["cost_usd"] = _plus(task["cost_usd"], child)
    return found


def _plus(usd: str | None, child: Result) -> str | None:
    return usd and child.cost_usd and to_usd(to_nanos(usd) + to_nanos(child.cost_usd))


def _read(kernel: Kernel, rows: list[Row]) -> Result:
    with reading(rows[0].run):
        return result(kernel, kernel.journal.fold(rows))


@contextmanager
def skip_if_damaged(run: str, on_damaged: OnDamaged) -> Iterator[None]:
    """One run that cannot be read need not hide the others, as long as someone is told of it."""
    try:
        with reading(run):
            yield
    except StoreError:
        if on_damaged is None:
            raise
        on_damaged(run)


def runs(
    kernel: Kernel,
    actor: Actor | None,
    wanted: RunFilter,
    words: str | None,
    last: int | None,
    before: str | None,
    on_damaged: OnDamaged,
) -> list[Result]:
    """Oldest first."""
    _require_text(*wanted, words)
    if (status := wanted.status) is not None and status not in STATUSES:
        raise NotFound(f'there is no status "{status}"; {hint(status, STATUSES)}')
    if last is not None and last < 1:
        raise InputError(f"last must be 1 or more, not {last}; leave it out to get every run")
    if before is not None and not RUN_ID.fullmatch(before):
        raise InputError(f"before must be the id of a run, not {before[:80]!r}")
    if actor is not None and wanted.tenant is not None and not actor.sees(wanted.tenant):
        return []
    journal = kernel.journal
    stored = "running" if status == "interrupted" else status
    wanted = wanted._replace(tenant=tenant_of(actor) or wanted.tenant, status=stored)
    if words := (words or "").strip():
        ids = search.find(kernel, wanted, words, before)
    else:
        ids = queries.run_ids(journal.database, before=before, newest_first=True, **wanted._asdict())
    found: list[Result] = []
    for run in ids:
        with skip_if_damaged(run, on_damaged):
            if (rows := journal.rows(run)) and status in (None, (one := _read(kernel, rows)).status):
                found.append(one)
        if len(found) == last:
            break
    return found[::-1]


def approvals(
    kernel: Kernel, actor: Actor | None, first: int | None, after: str | None, on_damaged: OnDamaged
) -> list[Approval]:
    if first is not None and first < 1:
        raise InputError(f"first must be 1 or more, not {first}; leave it out to get every approval")
    return list(islice(_approvals(kernel, actor, _cursor(kernel, actor, after), on_damaged), _limit(first)))


def _approvals(
    kernel: Kernel, actor: Actor | None, after: tuple[str, str], on_damaged: OnDamaged
) -> Iterator[Approval]:
    journal, now = kernel.journal, kernel.clock.stamp()
    states: dict[str, State] = {}
    for approval, run in queries.open_approvals(journal.database, tenant_of(actor), after):
        with skip_if_damaged(run, on_damaged):
            if run not in states or approval not in states[run].approvals:
                states[run] = journal.fold(journal.rows(run))
            held = states[run].approvals[approval]
            if held in states[run].open_approvals and (held.opened.expires or "never") > now:
                yield approval_of(states[run], held, for_approvers=is_an_approver(states[run], held, actor))


def _cursor(kernel: Kernel, actor: Actor | None, approval: str | None) -> tuple[str, str]:
    """Read from its run, since the last approval of a page may be answered before the next page is asked for."""
    if approval is None:
        return "", ""
    try:
        state = kernel.journal.fold(next(rows_of(kernel, actor, run_id_of(approval))))
        return state.approvals[approval].opened.at, approval
    except (InputError, KeyError):
        raise InputError(f"after must be the id of an approval, not {approval[:80]!r}") from None


def _limit(count: int | None) -> int | None:
    return count and min(count, sys.maxsize)


def _require_text(*given: object) -> None:
    """Refuses what a database cannot take as a value."""
    for text in given:
        if isinstance(text, str) and ("\0" in text or text != to_text(text)):
            raise InputError(f"runs cannot be searched by {text[:80]!r}, which is not text")


def rows_of(kernel: Kernel, actor: Actor | None, run: str | None = None) -> Iterator[list[Row]]:
    """One run, or each that the actor may see."""
    journal = kernel.journal
    if run is not None:
        rows = journal.rows(run.strip().lower())
        if not rows or (tenant_of(actor) and journal.fold(rows).actor.tenant != tenant_of(actor)):
            raise no_such_run(run)
        return iter([rows])
    if tenant_of(actor) is None:
        return journal.all_rows()
    return filter(None, map(journal.rows, queries.run_ids(journal.database, tenant=tenant_of(actor), admin=True)))


def receipts(kernel: Kernel, actor: Actor | None, run: str | None) -> Iterator[Receipt]:
    for rows in rows_of(kernel, actor, run):
        try:
            yield from (receipt for receipt, _ in chain.receipts(rows))
        except BrokenChain as broken:
            raise StoreError(f"run {rows[0].run} is damaged: {broken}; run checkrein audit verify") from None


def costs(kernel: Kernel, actor: Actor | None, by: Sequence[str], since: str | None) -> list[Cost]:
    for group in by:
        # A journal is one project's, so that group is the total.
        if group not in (known := (*queries.SPEND_GROUPS, "project")):
            raise InputError(f'costs cannot be grouped by "{group}"; {hint(group, known)}')
    # A task's number means something only in its own cycle.
    by = [*by, "cycle"] if "task" in by else by
    database, tenant = kernel.journal.database, tenant_of(actor)
    found = [_cost(row) for row in queries.spend(database, by, tenant, since)]
    # An outside agent calls its model itself, so a group that has only its sessions has an unknown cost, and not none.
    for day, its_tenant in queries.guard_sessions(database, tenant, since):
        shared = {name: value for name, value in (("day", day), ("flow", GUARD), ("tenant", its_tenant)) if name in by}
        unknown = _cost(dict.fromkeys(("calls", "unpriced", "cost", *Tokens._fields), 0) | shared)
        found = [cost for cost in found if cost != unknown]
        if not any(all(getattr(cost, name) == value for name, value in shared.items()) for cost in found):
            found.append(replace(unknown, cost_usd=None))
    return found


def _cost(row: dict[str, Any]) -> Cost:
    return Cost(
        **{group: row.get(group) or None for group in queries.SPEND_GROUPS},
        calls=row["calls"],
        unpriced_calls=row["unpriced"],
        cost_usd=None if row["unpriced"] == row["calls"] > 0 else to_usd(row["cost"]),
        tokens=Tokens(*(row[bucket] for bucket in Tokens._fields)),
    )
