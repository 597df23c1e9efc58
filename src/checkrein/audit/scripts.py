"""A recorded run as lines for the scripted model."""

import re
from collections.abc import Iterator
from typing import Any

from checkrein.audit import records
from checkrein.core.actors import Actor
from checkrein.core.errors import InputError
from checkrein.core.events import Event
from checkrein.core.state import State
from checkrein.core.values import dumps, loads
from checkrein.flows.agent.transcript import STEP
from checkrein.journal.store import reading
from checkrein.kernel.kernel import Kernel
from checkrein.kernel.replies import STOPS
from checkrein.kernel.run import child_id

Line = dict[str, Any]
Voice = tuple[str, str | None]
"""A line's `for` and `model`."""
_FAULTS = {"unavailable": "unavailable", "timeout": "unavailable", "denied": "denied"}
_BROKEN_CALL = re.compile(r"no call was run, as the argument object of (\S*)|it called a tool, and there is none")


def script(kernel: Kernel, actor: Actor | None, run: str) -> list[Line]:
    """The run's own lines, then those of its judges and child agents, which have `for`."""
    top = kernel.journal.fold(next(records.rows_of(kernel, actor, run)))
    voices: dict[Voice, list[Line]] = {(top.name, None): []}
    for state in _family(kernel, top):
        with reading(state.run):
            spoken = _spoken(kernel, state)
        for voice, lines in spoken.items():
            known = voices.setdefault(voice, [])
            if any(one | {"tokens": 0} != other | {"tokens": 0} for one, other in zip(known, lines, strict=False)):
                raise InputError(
                    f"{voice[0]} answered differently in two runs under {top.run}, and a script starts afresh in "
                    f"each run; export the child on its own, as run {state.run}"
                )
            known += lines[len(known) :]
    if not any(voices.values()):
        raise InputError(f"no model answered in run {top.run}, so it has no script")
    return [
        ({} if speaker == top.name else {"for": speaker}) | ({"model": model} if model else {}) | line
        for (speaker, model), lines in voices.items()
        for line in lines
    ]


def _family(kernel: Kernel, state: State) -> Iterator[State]:
    if state.pruned:
        raise InputError(f"the content of run {state.run} was pruned, so what the model said is gone")
    yield state
    for key, proposal in state.proposals.items():
        if proposal.intent and (rows := kernel.journal.rows(child_id(kernel, state.run, key))):
            yield from _family(kernel, kernel.journal.fold(rows))


def _spoken(kernel: Kernel, state: State) -> dict[Voice, list[Line]]:
    started, spoken = state.started.facts, dict[Voice, list[Line]]()
    agent = kernel.config.agents.get(state.name)
    # Chairs and planners have no task, and answer to a contract.
    in_text = "task" in started if "role" in started else started["flow"] == "agent" and not (agent and agent.answer)
    for step, attempts in state.answers.items():
        asked = state.asked[attempts[0].facts["call"]].facts
        speaker = "/".join(filter(None, (asked.get("speaker", state.name), started.get("task"))))
        # In a team one speaker can have both models, in two runs.
        model = attempts[-1].facts["model"] if "role" in started else None
        # Each model counts its own lines, so what a fallback took over from is left out.
        spoken.setdefault((speaker, model), []).extend(
            _line(attempt, in_text and step.startswith(STEP))
            for attempt in attempts
            if attempt.facts["outcome"] != "lost" and attempt.facts["model"] == attempts[-1].facts["model"]
        )
    return spoken


def _line(answered: Event, in_text: bool) -> Line:
    outcome, content = answered.facts["outcome"], answered.content
    if outcome not in ("ok", "invalid", *STOPS):
        return {"fault": _FAULTS.get(outcome, "failed"), "text": content["problem"]}
    line: Line = {"text": content["text"]} if content.get("text") else {}
    if "value" in content:
        line["text"] = value if isinstance(value := content["value"], str) and in_text else dumps(value)
    elif "calls" in content:
        line["calls"] = [{"tool": tool, "args": _args(args)} for _, tool, args in content["calls"]]
    elif outcome in STOPS:
        line["stop"] = outcome
    elif broken := _BROKEN_CALL.match(content["problem"]):
        # Such a call is not kept. With none in its place, the text would pass for a final answer.
        line["calls"] = [{"tool": broken[1] or "unknown", "args": "{" if broken[1] else {}}]
    if tokens := answered.facts["tokens"]:
        line["tokens"] = {bucket: count for bucket, count in tokens.items() if count}
    return line


def _args(written: str) -> object:
    return args if isinstance(args := loads(written), dict) else written
