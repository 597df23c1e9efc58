"""Audit records, which are facts with their content, and the pruning of that content."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Any

from checkrein.audit import exports, records
from checkrein.audit.team_timeline import logbook
from checkrein.core.actors import Actor
from checkrein.core.errors import InputError, StoreError
from checkrein.core.state import State
from checkrein.flows.results import DECISION
from checkrein.flows.team.repo import remove_clone
from checkrein.journal import chain, queries
from checkrein.journal.chain import BrokenChain, Row
from checkrein.journal.database import WriteConflict
from checkrein.journal.queries import ADMIN_FLOW
from checkrein.journal.store import RUN_ID, reading
from checkrein.kernel.kernel import Kernel
from checkrein.kernel.run import Run


def record(kernel: Kernel, rows: Sequence[Row]) -> dict[str, Any]:
    """A run's result, who and what decided it, and every event with its content."""
    with reading(rows[0].run):
        return _record(kernel, rows)


def _record(kernel: Kernel, rows: Sequence[Row]) -> dict[str, Any]:
    state = kernel.journal.fold(rows)
    receipts: list[tuple[chain.Receipt, str]] = []
    try:
        receipts += chain.receipts(rows)
        chain.check_chain(receipts, kernel.journal.keys)
        chain.check_content(rows)
        problem = None
    except BrokenChain as broken:
        problem = str(broken)
    started = state.started
    summary = {
        "flow": started.facts["flow"],
        "identity": started.facts["identity"],
        "config_digest": started.facts["config"],
        "ended": state.stopped.at if state.stopped and state.status != "waiting" else None,
        "request": started.content.get("input"),
        **(_decided(state) if started.facts["flow"] == "decision" else {}),
        **(logbook(kernel, state) if started.facts["flow"] == "team" and problem is None else {}),
        "pruned": state.pruned,
        "verified": problem is None,
        "problem": problem,
    }
    events = [
        receipt | {"salt": row.salt.hex() if isinstance(row.salt, bytes) else None, "content": event.content or None}
        for (receipt, _), row, event in zip(receipts, rows, state.events, strict=False)
    ]
    result = records.result(kernel, state).to_json()
    # In a record, `verified` is about the signatures.
    answer = {"answer_verified": result["verified"]} if "verified" in result else {}
    return result | answer | summary | {"events": events}


def _decided(state: State) -> dict[str, Any]:
    proposal = state.proposal(DECISION)
    people = [
        {
            "actor": event.facts["actor"],
            "identity": event.facts["identity"],
            "answer": event.kind,
            "reason": event.content.get("reason"),
            "at": event.at,
        }
        for event in state.events
        if event.kind in ("approved", "rejected")
    ]
    by_rules = bool(proposal.rulings) and proposal.approval is None
    closed = proposal.approval is not None and proposal.approval.status in ("approved", "rejected")
    return {
        "answer": state.answer(DECISION),
        "edited_request": proposal.edit.get("input"),
        "fired": proposal.rulings[-1].content.get("fired", []) if proposal.rulings else [],
        "decided_by": "policy" if by_rules else people[-1]["actor"] if closed else None,
        "people": people,
    }


def export(kernel: Kernel, actor: Actor | None, folder: Path, run: str | None) -> Iterator[Path]:
    """One file for each run, named by the run's own id: nothing from a request becomes a path."""
    for rows in records.rows_of(kernel, actor, run):
        found = record(kernel, rows)
        if (found["flow"] == ADMIN_FLOW and run is None) or not RUN_ID.fullmatch(rows[0].run):
            continue
        path = folder / f"{rows[0].run}.json"
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            # Content that has been pruned here may live on in an earlier export, which must not lose it.
            if not (found["pruned"] and path.exists()):
                draft = path.with_suffix(".part")
                with open(draft, "w", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                    file.write(json.dumps(found, ensure_ascii=False, indent=2) + "\n")
                draft.replace(path)
        except OSError as error:
            raise InputError(f"{path} cannot be written: {error.strerror}") from None
        yield path


def prune(kernel: Kernel, actor: Actor, older_than: timedelta | None) -> list[str]:
    """Drop the content of finished runs, on record. Their facts stay, and still verify."""
    period = kernel.config.audit.retention if older_than is None else older_than
    if period is None:
        raise InputError('no retention period is set; pass --older-than 90d, or set retention = "90d" under [audit]')
    pruned, untrusted = [], []
    for old in queries.prunable(kernel.journal.database, kernel.clock.stamp(-period), actor.tenant):
        try:
            run = Run.load(kernel, old)
        except StoreError as error:
            untrusted.append(error)
            continue
        # A run that someone moves just now is no longer old.
        with suppress(WriteConflict):
            if run.state.status not in ("running", "waiting") and not run.state.pruned:
                run.record_raw("pruned", actor.facts())
                run.commit()
                exports.forget(kernel, old)
                if run.state.started.facts["flow"] == "team":
                    # A run that stopped at a limit, or was cancelled, still has its worktrees.
                    remove_clone(kernel, old)
                pruned.append(old)
    kernel.journal.database.forget()
    if untrusted:
        raise StoreError(f"runs pruned: {len(pruned):,}; left as they are: {len(untrusted):,}, since {untrusted[0]}")
    return pruned
