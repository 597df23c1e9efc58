"""Builds a run's audit record, which has its facts with their content, and exports records as files."""

import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, cast

from checkrein.audit import records
from checkrein.audit.record_types import AuditRecord, PersonAnswer
from checkrein.audit.session_account import account
from checkrein.audit.team_timeline import log_and_members
from checkrein.core.actors import Actor
from checkrein.core.errors import InputError
from checkrein.core.events import Approved, Rejected
from checkrein.core.state import State
from checkrein.flows.guard.undo import is_hooked
from checkrein.flows.results import DECISION
from checkrein.journal import chain
from checkrein.journal.chain import BrokenChain, Row
from checkrein.journal.queries import ADMIN_FLOW
from checkrein.journal.store import RUN_ID, reading
from checkrein.kernel.kernel import Kernel


def record(kernel: Kernel, rows: Sequence[Row]) -> AuditRecord:
    """A run's result, who and what decided it, and every event with its content."""
    with reading(rows[0].run):
        return _record(kernel, rows)


def _record(kernel: Kernel, rows: Sequence[Row]) -> AuditRecord:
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
    of_flow = _decision_fields(state) if started.flow == "decision" else {}
    if started.flow == "team" and problem is None:
        of_flow["log"], of_flow["children"] = log_and_members(kernel, state)
    if is_hooked(state) and problem is None:
        of_flow["account"] = account(kernel, state)
    summary = {
        "flow": started.flow,
        "identity": _identity(started.by),
        **({"issuer": started.by.issuer} if started.by.issuer else {}),
        "config_digest": started.config,
        "ended": state.stopped.at if state.stopped and state.status != "waiting" else None,
        "request": started.input,
        **of_flow,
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
    return cast(AuditRecord, result | answer | summary | {"events": events})


def _identity(actor: Actor) -> str:
    return "authenticated" if actor.authenticated else "asserted"


def _decision_fields(state: State) -> dict[str, Any]:
    proposal = state.proposal(DECISION)
    people = [
        PersonAnswer(
            actor=event.by.id, identity=_identity(event.by), answer=event.kind, reason=event.reason or None, at=event.at
        )
        for event in state.events
        if isinstance(event, Approved | Rejected)
    ]
    by_rules = bool(proposal.rulings) and proposal.approval is None
    closed = proposal.approval is not None and proposal.approval.status in ("approved", "rejected")
    return {
        "answer": state.answer(DECISION),
        "edited_request": proposal.edit.get("input"),
        "fired": list(proposal.rulings[-1].fired) if proposal.rulings else [],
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
