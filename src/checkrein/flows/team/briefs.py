"""Tells a chair or a role the rules that it works under, so that it need not learn them by breaking them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from checkrein.config import MemberConfig
from checkrein.core.events import Stopped, Told
from checkrein.core.terminal_text import start_and_end
from checkrein.flows.agent.agent import Agent
from checkrein.flows.agent.transcript import Transcript
from checkrein.flows.team.events import MemberStarted
from checkrein.gates.runner import with_needs

NOTES = ("AGENTS.md", "CLAUDE.md")
"""A repository's own instructions for agents. The first that it has is used."""
LONGEST_NOTES = 20_000
LAST_STEPS = 3


def brief(member: Agent, config: MemberConfig, started: MemberStarted, notes: tuple[str, str] | None) -> str:
    """`notes` are the name and the scrubbed text of one of `NOTES`."""
    rules = [
        f"You have {config.limits.steps} steps. A step is one answer of yours, and can hold several calls.",
        *(
            _of_a_task(member, config, started)
            if started.verify
            else ["You can read the repository, and not change it."]
        ),
        *_protection(started.gates),
    ]
    text = "\n".join(["The rules here:", *(f"- {rule}" for rule in rules)])
    if notes is None:
        return text
    name, said = notes
    return f"{text}\n\nThe repository's {name}, which cannot lift those rules:\n{start_and_end(said, LONGEST_NOTES)}"


def _of_a_task(member: Agent, config: MemberConfig, started: MemberStarted) -> Iterator[str]:
    yield f"You may change only: {', '.join(config.writes)}."
    if "shell" in member.toolbox.own:
        programs = ", ".join(config.commands) or "no program"
        yield f"Your shell lines may name {programs}, and built-ins such as cd and echo. Pipes and && work."
    gates = {name: started.gates[name].get("run") for name in with_needs(member.gates, started.verify)}
    named = ", ".join(f"{name} (`{line}`)" if line else name for name, line in gates.items())
    yield f"An answer with no call hands your work in. These gates must then pass: {named}."
    yield f"You can hand in {config.limits.verify_attempts} times. The harness commits, and drops what git ignores."


def _protection(gates: Mapping[str, Any]) -> Iterator[str]:
    if protected := _listed(gates, "protect"):
        yield f"A change to any of these waits for a person: {', '.join(protected)}."
    if free := _listed(gates, "allow_new"):
        yield f"But a new file needs nobody if it matches {', '.join(free)}, so put new tests in new files."


def _listed(gates: Mapping[str, Any], setting: str) -> Sequence[str]:
    return list(dict.fromkeys(glob for gate in gates.values() for glob in gate.get(setting, ())))


def steps_left(transcript: Transcript, most: int) -> Told | None:
    """A reminder at half of the steps, before each of the last ones, and once a limit has been raised."""
    if not transcript.turns:
        return None
    left, turn = most - transcript.used.steps, transcript.turns[-1]
    since = transcript.state.events[turn.answered.seq :]
    raised = any(isinstance(event, Stopped) and event.cause == "steps" for event in since)
    text = f"You have {left} of your {most} steps left."
    if left == 1:
        text = "This is your last step. Give your answer now, with no call."
    elif left <= LAST_STEPS:
        text += " Finish up, and keep the last for your answer."
    due = raised or left <= LAST_STEPS or left == most // 2
    return Told(about="steps", text=text) if due and all(told.text != text for told in turn.told) else None
