"""Effects: the intent is on disk before one runs, and its result after."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta
from traceback import format_exception, format_tb
from typing import Any

from checkrein.config.tools import Context, ToolError
from checkrein.core.clock import format_duration
from checkrein.core.errors import Conflict
from checkrein.core.events import Acted, EffectResult, Intended
from checkrein.core.fields import Record, fact
from checkrein.core.status import Stop
from checkrein.core.unknown_outcomes import leaves_outcome_unknown
from checkrein.core.values import MAX_BYTES, to_nearest_value, to_text, to_value
from checkrein.core.waits import Wait, WaitState
from checkrein.kernel import quotas, spans, waits
from checkrein.kernel.ask import NOT_HERE
from checkrein.kernel.cases import Case
from checkrein.kernel.run import Run
from checkrein.kernel.switch import SwitchedOff, require_on

_LOG = logging.getLogger("checkrein.tools")
Effect = Callable[[Context], Awaitable[Any]]
"""Returns its value, or an EffectResult to say more. One that is not finished returns a Wait or a Stop."""


class Basis(Record):
    """The details of an effect that runs on an authority from outside its own proposal."""

    basis: str = fact()
    approval: str | None = fact(default=None)


class _GaveUp(EffectResult):
    """The failure of a function that has no time limit of ours and got no reply. It may have taken effect."""


class HarnessFault(Exception):
    """Carries a fault of the harness's own out of an effect. It is not the effect's outcome, so none is recorded."""

    def __init__(self, error: Exception) -> None:
        self.error = error


async def act(
    run: Run,
    case: Case,
    effect: Effect,
    *,
    timeout: timedelta | None = None,
    details: Record | None = None,
    can_wait: bool = False,
    writes: bool = True,
) -> Acted | Stop:
    """Run an authorised proposal's effect, unless its result is on record. Returns that record, with any `details`.

    In an eval, one that `writes` is only recorded, unless the file opts in.
    """
    if writes and (mode := run.kernel.eval_mode):
        effect = mode.stand_in(case.tool) or effect
    proposal = run.state.proposal(case.key)
    if proposal.result is not None:
        return proposal.result
    actor = case.undoer or run.state.actor

    def record(
        result: EffectResult, millis: int | None = None, waited: int | None = None, *, ran: bool = True
    ) -> Acted:
        undone = case.gives_back if result.outcome in ("ok", "confirmed") else ()
        acted = Acted(
            proposal=case.key,
            tool=case.tool,
            actor=actor.id,
            basis=_basis(run, case),
            outcome=result.outcome,
            duration_ms=millis,
            waited=waited,
            released=undone if ran else proposal.intents[-1].reserved,
        )
        return run.record(acted.including(details, result) if details else acted.including(result))

    def collect(wait: WaitState) -> Acted | Stop:
        result = waits.collect(run, wait)
        return result if isinstance(result, Stop) else record(result, waited=wait.end.seq if wait.end else None)

    if parked := run.state.parked.get(case.key):
        return collect(parked)
    if proposal.intent is not None and proposal.approved and proposal.approved[-1].happened:
        return record(EffectResult(outcome="confirmed"))
    if not run.live:
        return NOT_HERE
    try:
        async with run.transaction() as tx:
            (reserved,) = quotas.reserve(tx, run, case.key)
            tx.then.append(Intended(proposal=case.key, tool=case.tool, repeatable=case.repeatable, reserved=reserved))
            if not case.undoer:
                require_on(tx, run, case.tool)
    except SwitchedOff as off:
        return off.stop
    began = time.monotonic()
    with spans.effect(run, case.key, case.tool):
        returned = await _perform(run, effect, run.context(case.key, actor), timeout, case.repeatable)
        if isinstance(returned, Stop):
            return returned
        ran = isinstance(returned, Wait | _GaveUp) or returned.outcome not in ("failed", "conflict", "paused")
        if isinstance(returned, Wait):
            if not (problem := _why_no_wait(run, returned, can_wait)):
                return collect(waits.park(run, case, returned))
            returned = EffectResult(outcome="failed", problem=f"it ran and returned a Wait, but {problem}")
        return record(returned, round((time.monotonic() - began) * 1000), ran=ran)


async def count_without_effect(run: Run, case: Case) -> Stop | None:
    """Where the application acts on an authorised proposal itself, its quotas are charged all the same."""

    async def nothing(_context: Context) -> None:
        pass

    if not run.state.proposal(case.key).rulings[-1].quotas:
        return None
    acted = await act(run, case, nothing, writes=False)
    return acted if isinstance(acted, Stop) else None


def _why_no_wait(run: Run, wait: Wait, can_wait: bool) -> str | None:
    if not can_wait:
        return "only an agent's tool or a decision's act can wait"
    return "the name of its event holds a secret" if run.kernel.secrets.scrub(wait.event) != wait.event else None


async def _perform(
    run: Run, effect: Effect, context: Context, timeout: timedelta | None, repeatable: bool
) -> EffectResult | Stop | Wait:
    deadline = asyncio.timeout(None if timeout is None else timeout.total_seconds())
    try:
        async with deadline:
            value = await effect(context)
    except HarnessFault as passing:
        raise passing.error from None
    except Conflict as conflict:
        return EffectResult(outcome="conflict", problem=to_text(conflict) or "the subject changed in the meantime")
    except (Exception, SystemExit, asyncio.CancelledError) as error:
        # A cancellation that nobody asked of this task came from inside the tool.
        if isinstance(error, asyncio.CancelledError) and (task := asyncio.current_task()) and task.cancelling():
            raise
        if isinstance(error, ToolError):
            return EffectResult(outcome="failed", problem=to_text(error))
        if timeout is None or not isinstance(error, TimeoutError):
            log_failure(run, error)
        said, unknown = f"{type(error).__name__}: {to_text(error)}", deadline.expired() or leaves_outcome_unknown(error)
        if timeout is None or not unknown:
            return (_GaveUp if unknown else EffectResult)(outcome="failed", problem=said)
        said = f"it did not finish within {format_duration(timeout)}" if deadline.expired() else said
        return EffectResult(
            outcome="timeout", problem=said + ("" if repeatable else "; it may take effect all the same")
        )
    return value if isinstance(value, (EffectResult, Stop, Wait)) else result_of(value)


def log_failure(run: Run, error: BaseException) -> None:
    """As text, since a handler would print an exception unscrubbed. It starts at the user's own code."""
    frames = error.__traceback__
    while frames and frames.tb_next and frames.tb_frame.f_globals.get("__name__", "").startswith("checkrein."):
        frames = frames.tb_next
    # A message may quote content, which such a run promises not to keep.
    lines = [*format_tb(frames), type(error).__name__] if run.state.brief else format_exception(None, error, frames)
    _LOG.warning("A function failed in run %s:\n%s", run.id, run.kernel.secrets.scrub(to_text("".join(lines))).rstrip())


def _basis(run: Run, case: Case) -> str:
    """On whose authority the effect runs."""
    if run.state.proposal(case.key).approval:
        return "approval"
    return "undo" if case.undoer else "grant" if run.state.accepted else "rules"


def result_of(returned: Any) -> EffectResult:
    # The effect has happened, so a value that cannot be stored must not turn it into a failure.
    try:
        plain = type(returned) is str and returned.isascii() and len(returned) <= MAX_BYTES
        return EffectResult(outcome="ok", value=returned if plain else to_value(returned))
    except ValueError as error:
        with suppress(ValueError):
            return EffectResult(outcome="ok", value=to_value(to_nearest_value(returned)), altered=True)
        return EffectResult(outcome="ok", problem=f"its result could not be kept: {error}")
