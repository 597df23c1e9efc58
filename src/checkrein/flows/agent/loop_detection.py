"""Loop detection. A turn is stale when it has the same calls and the same results as a recent one."""

import json
from collections import deque
from dataclasses import dataclass, field

from checkrein.core.events import Told
from checkrein.core.status import Stop
from checkrein.core.values import loads
from checkrein.flows.agent.transcript import ProposedCall, Transcript
from checkrein.kernel.run import Run

WINDOW = 12
WARNING = (
    "You have made the same calls with the same results three times. Do something different, or give your "
    "answer. If you repeat them again, the run ends."
)


@dataclass
class _RecentTurns:
    """The signatures of the last turns, and whether they show a loop."""

    first_turn: int
    seen: int
    turns: deque[int] = field(default_factory=lambda: deque(maxlen=WINDOW))
    stale: int = 0
    """How many turns in a row brought nothing new."""
    looping: bool = False


def check_for_loop(run: Run, transcript: Transcript) -> Stop | None:
    """Warn the model once. After that, a loop ends the run."""
    recent = run.state.derived.get(_RecentTurns)
    if recent is None or recent.first_turn != transcript.used.first_turn:
        recent = run.state.derived[_RecentTurns] = _RecentTurns(transcript.used.first_turn, transcript.used.first_turn)
    for turn in transcript.turns[recent.seen :]:
        mark = hash(frozenset(map(_signature, turn.items)))
        repeats = recent.turns.count(mark) if turn.items else 0
        recent.stale = recent.stale + 1 if repeats else 0
        recent.looping = repeats >= 2 and recent.stale >= 2
        recent.turns.append(mark)
    recent.seen = len(transcript.turns)
    if not recent.looping or transcript.turns[-1].told:
        return None
    if transcript.used.warned:
        tools = ", ".join(dict.fromkeys(item.call.tool for item in transcript.turns[-1].items))
        return Stop("stuck", f"The model kept calling {tools} with the same results, even after a warning.")
    run.record(Told(about="loop", text=WARNING))
    return None


def _signature(item: ProposedCall) -> tuple[str, str, str]:
    result = item.end and (item.end.value if item.end.has_value else item.end.problem)
    args = loads(item.call.args) if item.entry is None else item.proposed
    return item.call.tool, json.dumps(args, sort_keys=True), result if isinstance(result, str) else repr(result)
