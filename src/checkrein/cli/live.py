"""Prints a run's timeline on standard error while the run goes on, with the spend so far."""

from collections.abc import Iterator
from contextlib import suppress

from checkrein.audit import team_timeline
from checkrein.audit.timeline import Line, describe
from checkrein.cli.screen import OutputError, Screen
from checkrein.core.events import Answered, Asked, Event, Held, Intended, Started, Stopped
from checkrein.core.money import to_usd
from checkrein.core.state import State

MAX_WIDTH = 200


def show_events(screen: Screen, state: State, events: list[Event]) -> None:
    """A child's lines are indented, and bear its name. In a team that is its role and its task."""
    name = team_timeline.speaker(state) or state.name
    margin = f"{'    ' * len(state.lineage)}{name}: " if state.lineage else ""
    # A terminal that has gone must not stop the run between a commit and its effect.
    with suppress(OutputError, OSError):
        for event in events:
            for text, tone in _lines(state, event):
                screen.line(margin + text, tone)
        match events[-1]:
            case Asked(model=model):
                screen.progress(f"{margin}asking {model}")
            case Intended(tool=tool):
                screen.progress(f"{margin}running {tool}")
            case _:
                screen.progress("")


def _lines(state: State, event: Event) -> Iterator[Line]:
    if isinstance(event, Started):
        if not state.lineage:
            yield Line(f"{state.name}, run {state.run}", "dim")
    elif state.started.flow == "team":
        if not isinstance(event, Stopped) and (line := team_timeline.log_line(state, event)):
            yield Line(f"{line.stage}: {line.text}", line.tone or "bold")
    # An approval is shown on a card of its own.
    elif not isinstance(event, Held):
        yield from _entry_lines(state, event)


def _entry_lines(state: State, event: Event) -> Iterator[Line]:
    entry = describe(state, event)
    # With several roles at work, a call that went well gets one line, not three.
    if entry is None or entry.summary is None or (entry.routine and state.started.role):
        return
    text, tone = entry.summary
    if isinstance(event, Answered):
        cost = "an unknown cost" if state.cost is None else f"${to_usd(state.cost)}"
        yield Line(f"{text}: {cost} and {sum(state.tokens):,} tokens so far", tone)
        indent = "  "
    else:
        yield Line("  " + _shortened(f"{entry.call} {text}".lstrip()), tone)
        indent = "    "
    yield from (Line(indent + _shortened(line.text), line.tone) for line in entry.details if line.text)


def _shortened(text: str) -> str:
    return text if len(text) <= MAX_WIDTH else f"{text[:MAX_WIDTH]}..."
