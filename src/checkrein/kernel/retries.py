"""What follows an attempt that failed. It is worked out from the record, so it holds across a restart."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence

from checkrein.config import Config
from checkrein.core.events import Answered, ModelResult
from checkrein.core.prompts import Message

MOST_PAUSES = 5
MOST_LOST = 10
LONGEST_WAIT_MS = 60_000
"""A provider that wants more patience than this counts as down."""

_DOWN = ("unavailable", "timeout")
_MALFORMED = ("invalid", "cut_off")


def models_left(config: Config, chain: list[str], attempts: Sequence[Answered], reasks: int) -> list[str]:
    """The models that may still be asked, the first by preference. None, once there is an outcome."""
    if not attempts:
        return chain
    last = attempts[-1]
    outcomes = Counter(attempt.outcome for attempt in attempts)
    if (
        last.outcome in ("ok", "refused", "denied")
        or sum(outcomes[outcome] for outcome in _MALFORMED) > reasks
        or outcomes["paused"] > MOST_PAUSES
        or outcomes["lost"] + outcomes["not_started"] > MOST_LOST
    ):
        return []
    if last.model not in chain:
        return chain
    down = sum(a.model == last.model and a.outcome in _DOWN for a in attempts)
    spent = (
        (last.outcome in ("failed", "unknown") and last.cause != "output_limit")
        or down > config.models[last.model].retries
        or (last.retry_after_ms or 0) > LONGEST_WAIT_MS
    )
    return chain[chain.index(last.model) + spent :]


def pause(attempts: Sequence[Answered], model: str) -> float:
    """Seconds to wait before this model is asked again."""
    if not attempts or (last := attempts[-1]).model != model or last.outcome not in _DOWN:
        return 0
    tries = sum(attempt.model == model for attempt in attempts)
    return float(max((last.retry_after_ms or 0) / 1000, min(0.25 * 2**tries, 30) * random.uniform(0.75, 1.25)))


def follow_ups(attempts: Sequence[Answered], unkept: dict[int, ModelResult]) -> Iterator[Message]:
    """What the model said so far, and the contract's complaint about it."""
    for attempt in attempts:
        outcome, said = attempt.outcome, unkept.get(attempt.call, attempt)
        if said.text is not None and (outcome == "paused" or (outcome in _MALFORMED and said.text.strip())):
            yield Message("model", said.text, opaque=said.opaque if outcome == "paused" else None)
        if outcome in _MALFORMED:
            advice = "Answer again, more briefly." if outcome == "cut_off" else "Fix that, and answer again."
            yield Message("user", f"Your answer cannot be used: {said.problem}. {advice}")
