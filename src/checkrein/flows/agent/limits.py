"""An agent's limits on steps, tool calls, tokens and time, each checked before the spending. The kernel caps money."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any

from checkrein.config import AgentConfig
from checkrein.core.clock import format_duration
from checkrein.core.money import Room
from checkrein.core.status import Stop
from checkrein.flows.agent.events import AgentStarted
from checkrein.flows.agent.transcript import ProposedCall, Transcript
from checkrein.kernel.ask import FRAMING_TOKENS, cut_off_advice
from checkrein.kernel.run import Run

_MILLISECOND = timedelta(milliseconds=1)


def _limit(run: Run, config: AgentConfig, name: str) -> tuple[Any, str]:
    """The tighter of the agent's own limit and what its parent had left, with what to do once it is reached."""
    own, inherited = getattr(config.limits, name), run.state.started.view(AgentStarted).within.get(name)
    left = inherited * _MILLISECOND if name == "time" and inherited is not None else inherited
    if left is not None and (own is None or left < own):
        return left, f"That is what the parent run had left of limits.{name}."
    return own, f"Raise limits.{name} of {run.state.name} and resume it."


def time_left(run: Run, config: AgentConfig, transcript: Transcript) -> timedelta | None:
    most, _ = _limit(run, config, "time")
    return None if most is None else most - transcript.time_used(run.kernel.clock.stamp() if run.claimed else None)


def out_of_time(run: Run, config: AgentConfig, transcript: Transcript) -> Stop | None:
    if (left := time_left(run, config, transcript)) is None or left > _MILLISECOND:
        return None
    most, advice = _limit(run, config, "time")
    return Stop("limit", f"The run used all {format_duration(most)} of its time. {advice}", cause="time")


def before_step(run: Run, config: AgentConfig, transcript: Transcript) -> Stop | None:
    if stop := after_cut_offs(run, transcript):
        return stop
    most, advice = _limit(run, config, "steps")
    if transcript.used.steps >= most:
        return Stop("limit", f"The run used all {most} of its steps. {advice}", cause="steps")
    return out_of_time(run, config, transcript)


def on_tokens(run: Run, config: AgentConfig, transcript: Transcript) -> Callable[[int], Room | Stop] | None:
    """The check for each attempt, since one step can take several: after a pause, say."""
    most, advice = _limit(run, config, "tokens")
    if most is None:
        return None
    project = run.kernel.config
    output = max(project.models[name].max_output_tokens for name in project.model_chain(config.model))

    def check(size: int) -> Room | Stop:
        used, worst = transcript.follow().used.tokens, size + FRAMING_TOKENS + output
        reason = f"The run used {used} of its {most} tokens, and the next call could take {worst}. {advice}"
        if used + worst > most:
            return Stop("limit", reason, cause="tokens")
        return Room(most - used, transcript.used.lost_tokens)

    return check


def after_cut_offs(run: Run, transcript: Transcript) -> Stop | None:
    """A third try would only be cut off again, at the same cost."""
    if transcript.cut_offs < 2:
        return None
    advice = cut_off_advice(run, transcript.turns[-1].answered)
    return Stop("limit", f"The model's answer was cut off twice in a row. {advice}", cause="max_output_tokens")


def before_call(run: Run, config: AgentConfig, transcript: Transcript, item: ProposedCall) -> Stop | None:
    most, advice = _limit(run, config, "tool_calls")
    if most is not None and item.number > most:
        return Stop("limit", f"The run used all {most} of its tool calls. {advice}", cause="tool_calls")
    return out_of_time(run, config, transcript)


def remaining(run: Run, config: AgentConfig, transcript: Transcript) -> dict[str, int]:
    """What a child may use."""
    left = {
        name: max(most - getattr(transcript.used, name), 0)
        for name in ("steps", "tool_calls", "tokens")
        if (most := _limit(run, config, name)[0]) is not None
    }
    time = time_left(run, config, transcript)
    return left if time is None else left | {"time": max(time // _MILLISECOND, 0)}
