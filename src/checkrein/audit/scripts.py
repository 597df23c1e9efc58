"""Turns a recorded run into lines for the scripted model."""

import re
from collections.abc import Iterator
from typing import Literal

from checkrein.audit import records
from checkrein.audit.record_types import ScriptLine
from checkrein.core.actors import Actor
from checkrein.core.errors import InputError
from checkrein.core.events import Answered
from checkrein.core.money import Tokens
from checkrein.core.state import State
from checkrein.core.values import dumps, loads
from checkrein.flows.agent.transcript import STEP
from checkrein.flows.team.events import MemberStarted
from checkrein.journal.store import reading
from checkrein.kernel.kernel import Kernel
from checkrein.kernel.replies import STOPS
from checkrein.kernel.run import child_id

Speaker = tuple[str, str | None]
"""A line's `for` and `model`."""
_FAULTS: dict[str, Literal["unavailable", "denied"]] = {
    "unavailable": "unavailable",
    "timeout": "unavailable",
    "denied": "denied",
}
# A call that cannot be parsed is not stored, so the stored problem is the only trace of it.
_BROKEN_CALL = re.compile(r"no call was run, as the argument object of (\S*)|it (?:called|tried to call) a tool")


def script(kernel: Kernel, actor: Actor | None, run: str) -> list[ScriptLine]:
    """The run's own lines, then those of its judges and child agents, which have `for`."""
    top = kernel.journal.fold(next(records.rows_of(kernel, actor, run)))
    by_speaker: dict[Speaker, list[ScriptLine]] = {(top.name, None): []}
    for state in with_descendants(kernel, top):
        with reading(state.run):
            replies = _replies(kernel, state)
        for speaker, lines in replies.items():
            known = by_speaker.setdefault(speaker, [])
            if any({**one, "tokens": 0} != {**other, "tokens": 0} for one, other in zip(known, lines, strict=False)):
                raise InputError(
                    f"{speaker[0]} answered differently in two runs under {top.run}, and a script starts afresh in "
                    f"each run; export the child on its own, as run {state.run}"
                )
            known += lines[len(known) :]
    if not any(by_speaker.values()):
        raise InputError(f"no model answered in run {top.run}, so it has no script")
    return [_addressed(line, speaker, top.name) for speaker, lines in by_speaker.items() for line in lines]


def _addressed(line: ScriptLine, speaker: Speaker, top: str) -> ScriptLine:
    name, model = speaker
    address: ScriptLine = {} if name == top else {"for": name}
    if model:
        address["model"] = model
    return address | line


def with_descendants(kernel: Kernel, state: State) -> Iterator[State]:
    if state.pruned:
        raise InputError(f"the content of run {state.run} was pruned, so what its model was sent and said is gone")
    yield state
    for key, proposal in state.proposals.items():
        if proposal.intent and (rows := kernel.journal.rows(child_id(kernel, state.run, key))):
            yield from with_descendants(kernel, kernel.journal.fold(rows))


def _replies(kernel: Kernel, state: State) -> dict[Speaker, list[ScriptLine]]:
    started, replies = state.started, dict[Speaker, list[ScriptLine]]()
    agent = kernel.config.agents.get(state.name)
    # Chairs and planners have no gates, and answer to a contract.
    in_text = (
        bool(started.view(MemberStarted).verify)
        if started.role
        else started.flow == "agent" and not (agent and agent.answer)
    )
    for step, attempts in state.answers.items():
        asked = state.asked[attempts[0].call]
        speaker = "/".join(filter(None, (asked.speaker or state.name, started.task)))
        # In a team one speaker can have both models, in two runs.
        model = attempts[-1].model if started.role else None
        # Each model counts its own lines, so what a fallback took over from is left out.
        replies.setdefault((speaker, model), []).extend(
            _line(attempt, in_text and step.startswith(STEP))
            for attempt in attempts
            if attempt.outcome != "lost"
            and attempt.cause not in ("context", "output_limit")
            and attempt.model == attempts[-1].model
        )
    return replies


def _line(answered: Answered, in_text: bool) -> ScriptLine:
    outcome = answered.outcome
    if outcome not in ("ok", "invalid", *STOPS):
        return {"fault": _FAULTS.get(outcome, "failed"), "text": answered.problem}
    line: ScriptLine = {"text": answered.text} if answered.text else {}
    if answered.has_value:
        line["text"] = value if isinstance(value := answered.value, str) and in_text else dumps(value)
    elif answered.calls:
        line["calls"] = [{"tool": tool, "args": _args(args)} for _, tool, args in answered.calls]
    elif outcome in STOPS:
        line["stop"] = outcome
    elif broken := _BROKEN_CALL.match(answered.problem):
        # Such a call is not kept. With none in its place, the text would pass for a final answer.
        line["calls"] = [{"tool": broken[1] or "unknown", "args": "{" if broken[1] else {}}]
    if tokens := answered.tokens:
        line["tokens"] = {bucket: count for bucket, count in Tokens(**tokens)._asdict().items() if count}
    return line


def _args(written: str) -> object:
    return args if isinstance(args := loads(written), dict) else written
