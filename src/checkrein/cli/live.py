"""A run as it happens, on standard error: each step, call, ruling and gate, and the spend."""

from collections.abc import Iterator
from contextlib import suppress

from checkrein.audit import team_timeline
from checkrein.cli.screen import OutputError, Screen
from checkrein.core.events import Event
from checkrein.core.money import to_usd
from checkrein.core.state import State
from checkrein.core.waits import format_wait
from checkrein.flows.agent.transcript import STEP

MOST_SHOWN = 160
Line = tuple[str, str | None]
"""The text, and the word that decides its colour."""


def show_events(screen: Screen, state: State, events: list[Event]) -> None:
    """A child's lines are indented, and bear its name. In a team that is its role and its task."""
    member = team_timeline.speaker(state)
    margin = f"{'    ' * len(state.lineage)}{member or state.name}: " if state.lineage else ""
    lines = _of_a_team if state.started.facts["flow"] == "team" else _lines
    # A terminal that has gone must not stop the run between a commit and its effect.
    with suppress(OutputError, OSError):
        for event in (event for event in events if not (member and _routine(event))):
            for text, word in lines(state, event):
                screen.line(margin + text, word)
        if (last := events[-1]).kind == "asked":
            screen.progress(f"{margin}asking {last.facts['model']}")
        else:
            screen.progress(f"{margin}running {last.facts['tool']}" if last.kind == "intended" else "")


def _routine(event: Event) -> bool:
    """With several roles at work, a call that went well gets one line, not three."""
    if event.kind == "ruled":
        return event.facts["rung"] == "auto_approve" and not event.facts["rules"]
    return event.kind == "acted" and event.facts["outcome"] == "ok"


def _of_a_team(state: State, event: Event) -> Iterator[Line]:
    if event.kind == "started":
        yield from _lines(state, event)
    elif event.kind != "stopped" and (entry := team_timeline.entry(state, event)):
        yield f"{entry.stage}: {entry.text}", entry.tone or "bold"


def _lines(state: State, event: Event) -> Iterator[Line]:
    facts, content = event.facts, event.content
    match event.kind:
        case "started" if not state.lineage:
            yield f"{state.name}, run {state.run}", "dim"
        case "answered":
            yield from _answered(state, event)
        case "ruled":
            by = ", ".join([*facts["rules"], *facts.get("allowed", ())])
            yield f"  {_call(event)}: {facts['rung']}{by and f' ({by})'}", facts["rung"]
        case "acted" | "returned":
            problem = _short(content.get("problem", ""))
            outcome = f"  {_call(event)}: {facts['outcome']}{problem and f', {problem}'}"
            yield outcome, "problem" if problem else "ok"
        case "parked":
            yield f"  {_call(event)}: waits {format_wait(facts['event'], facts['until'])}", "waiting"
        case "signalled":
            yield f"  event {facts['event']}, from {facts['actor']}", "note"
        case "checked":
            yield f"  gate {facts['gate']}: {facts['status']}", facts["status"]
        case "told" if facts["about"] != "message":
            for line in content["text"].splitlines()[:10]:
                yield f"  told: {_short(line)}", "note"
        case "signed_in":
            worked = facts["outcome"] == "ok"
            yield f"  sign-in to {facts['origin']}: {facts['outcome']}", "ok" if worked else "problem"
        case "folded":
            yield "  old results were folded away", "dim"


def _answered(state: State, event: Event) -> Iterator[Line]:
    asked, content = state.asked[event.facts["call"]].facts, event.content
    step = asked["step"].partition(".")[0]
    cost = "an unknown cost" if state.cost is None else f"${to_usd(state.cost)}"
    role = state.started.facts.get("role")
    who = step if (speaker := asked.get("speaker", step)) == role else speaker
    yield f"{who} ({asked['model']}): {cost} and {sum(state.tokens):,} tokens so far", "dim" if role else "bold"
    if event.facts["outcome"] != "ok":
        yield f"  {event.facts['outcome']}: {_short(content.get('problem', ''))}", "problem"
    elif content.get("text"):
        yield f"  says: {_short(content['text'])}", "dim"
    for number, (_, tool, args) in enumerate(content.get("calls", ()), 1):
        yield f"  {step.removeprefix(STEP).strip()}.{number} {_short(f'{tool} {args}')}", None


def _call(event: Event) -> str:
    key, tool = event.facts["proposal"], event.facts.get("tool", "")
    return f"{key} {tool}".strip() if key[0].isdigit() else str(tool or key)


def _short(text: str) -> str:
    return text if len(text) <= MOST_SHOWN else f"{text[:MOST_SHOWN]}..."
