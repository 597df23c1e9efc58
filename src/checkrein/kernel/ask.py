"""The one way to call a model. Every attempt is reserved, timed, checked against its contract and receipted."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from checkrein.config import Caps, FlowConfig, Limits, name_of
from checkrein.core.clock import format_duration
from checkrein.core.contracts import Contract
from checkrein.core.errors import ConfigError, StoreError
from checkrein.core.events import Answered, Asked, ModelResult
from checkrein.core.money import Room, to_usd
from checkrein.core.prompts import Message, ModelFault, Prompt, ToolSchema
from checkrein.core.secrets import Secrets
from checkrein.core.status import Stop
from checkrein.core.values import to_text
from checkrein.journal import balances, queries
from checkrein.journal.balances import RateExceeded, Shortfall
from checkrein.journal.database import WriteConflict
from checkrein.kernel import budget, live, retries, spans
from checkrein.kernel.kernel import Kernel
from checkrein.kernel.output_limit import OutputLimit, TooMuchOutput
from checkrein.kernel.prompt_log import PromptLog
from checkrein.kernel.replies import STOPS, judge
from checkrein.kernel.run import Run
from checkrein.kernel.switch import SwitchedOff, require_on, run_is_off
from checkrein.models.actions import uses_actions
from checkrein.models.limits import BYTES_A_TOKEN, assumes_ollamas_window, most_output, window_advice

_LOG = logging.getLogger("checkrein.models")
GRACE = timedelta(seconds=15)
"""Past a call's timeout, its process has this long to record the outcome before others settle it."""
FRAMING_TOKENS = 700
"""Room for what a provider wraps around a prompt, such as its preamble for tools or schemas."""
OUT_OF_TIME = Stop(
    "limit", "The run used all of limits.time during a model call. Raise it and resume the run.", cause="time"
)
NOT_HERE = Stop("waiting", "The run is ready to continue, with checkrein resume.")


@dataclass(frozen=True, slots=True)
class Question:
    """What a flow wants to ask a model, and what the answer is held to."""

    step: str
    """Names the question within its run, so that a resumed run finds the answer on record."""
    model: str
    instructions: str
    messages: Sequence[Message]
    contract: Contract | None
    """None where the answer is text."""
    limits: Caps
    speaker: str = ""
    """The gate, role or chair that asks, if it is not the flow itself."""
    tools: Sequence[ToolSchema] = ()
    size: int | None = None
    """The bytes of all this, where the asker keeps count of them."""
    time_left: timedelta | None = None
    reasks: int = 1
    fallbacks: bool = True
    stream: bool = False
    """Whether its text may be shown while it is written, if anyone follows the run."""
    token_limit: Callable[[int], Room | Stop] | None = None
    """Given the bytes of each attempt's prompt, the tokens that are left, or why there are too few."""

    @classmethod
    def of(cls, run: Run, flow: FlowConfig, step: str, instructions: str, text: str, contract: Contract) -> "Question":
        """About the request that started the run."""
        message = Message("user", text, attachments=run.state.attachments(run.state.started.attachments))
        return cls(step, flow.model, instructions, [message], contract, flow.limits)


async def ask(run: Run, question: Question) -> Answered | Stop:
    """The last attempt's record, which holds a `value` only if its outcome is `ok`."""
    kernel = run.kernel
    models = kernel.config.model_chain(question.model) if question.fallbacks else [question.model]
    ends = None if question.time_left is None else kernel.clock.now() + question.time_left
    while True:
        attempts = run.state.answers.get(question.step, [])
        if not (usable := retries.models_left(kernel.config, models, attempts, question.reasks)):
            return attempts[-1]
        if not run.live:
            return NOT_HERE
        if question.model not in run.prepared:
            if off := await _get_ready(run, question):
                return off
            run.prepared.add(question.model)
        if pause := retries.pause(attempts, usable[0]):
            await run.commit()
            await kernel.clock.sleep(pause)
        if (left := None if ends is None else ends - kernel.clock.now()) is not None and left <= timedelta():
            return OUT_OF_TIME
        prompt = _prompt(question, retries.follow_ups(attempts, run.unkept), kernel.secrets)
        room = question.token_limit(prompt.size) if question.token_limit else None
        if isinstance(room, Stop):
            return room
        asked = await _reserve(run, question, usable, prompt, room)
        if isinstance(asked, Stop):
            return asked
        await _warn_of_silent_loss(kernel, asked.model, prompt)
        # The deadline was set before the commit, which may have waited long. No call may run on past it.
        in_time = datetime.fromisoformat(asked.deadline) - kernel.clock.now() - GRACE / 3
        if in_time < kernel.config.models[asked.model].timeout / 2:
            run.retract(asked)
            continue
        with spans.model_call(run, asked):
            answered = await _attempt(run, question, asked, prompt, in_time if left is None else min(left, in_time))
        if ends is not None and ends <= kernel.clock.now() and answered.outcome == "timeout":
            return OUT_OF_TIME


def cut_off_advice(run: Run, answered: Answered) -> str:
    """What to change after an answer was cut off."""
    allowed, config = run.state.asked[answered.call].max_output_tokens, run.kernel.config.models.get(answered.model)
    advice = f"Raise models.{answered.model}.max_output_tokens, or lower the model's thinking."
    if not (config and allowed):
        return advice
    why = (
        ", which is all that the spending caps, limits.tokens and the context window left"
        if allowed < most_output(config)
        else ""
    )
    return f"It was allowed {allowed:,} tokens{why}. {advice}"


async def _get_ready(run: Run, question: Question) -> Stop | None:
    kernel, use = run.kernel, (run.state.name, question.model)
    # A flow that is off needs no key and no download, which is often why it is off.
    if use not in kernel.prepared and (off := run_is_off(run, await kernel.query(queries.switches))):
        return off
    if run.claimed:
        await run.commit()
    try:
        for limits in (question.limits, *budget.limits_above(run)):
            await prepare(kernel, question.model, limits, fallbacks=question.fallbacks)
    except ConfigError:
        if off := run_is_off(run, await kernel.query(queries.switches)):
            return off
        raise
    kernel.prepared.add(use)
    return None


async def prepare(kernel: Kernel, model: str, limits: Caps, *, fallbacks: bool = True) -> None:
    for name in kernel.config.model_chain(model) if fallbacks else [model]:
        require_price(kernel, limits, name)
        await kernel.models[name].prepare()


def require_price(kernel: Kernel, limits: Caps, name: str) -> None:
    if kernel.models[name].price is None and budget.is_capped(kernel.config, limits):
        use = name_of(kernel.config.models[name].use)
        raise ConfigError(
            f"models.{name}: the price of {use} is unknown, so a spending cap cannot be enforced; "
            "set price = { input = ..., output = ... } in USD a million tokens"
        )


def _prompt(question: Question, follow_ups: Iterable[Message], secrets: Secrets) -> Prompt:
    contract, instructions, more = question.contract, question.instructions, list(follow_ups)
    if contract:
        when = "When you have finished, reply" if question.tools else "Reply"
        instructions += (
            f"\n\n{when} with one JSON value and nothing else. It must fit this JSON Schema:\n{contract.text}"
        )
    if (size := question.size) is None:
        size = len((instructions + (contract.text if contract else "")).encode()) + sum(
            m.size for m in question.messages
        )
    # The messages come from the record, which is scrubbed. The rest comes from the configuration.
    return Prompt(
        secrets.scrub(instructions),
        [*question.messages, *more],
        secrets.scrub(contract.schema) if contract else None,
        question.tools,
        size=size + sum(message.size for message in more),
    )


async def _reserve(run: Run, question: Question, models: list[str], prompt: Prompt, room: Room | None) -> Asked | Stop:
    """Put the call on record, unless the switch, the rate or a cap forbids it. `room` is that of `limits.tokens`."""
    kernel, wait, name = run.kernel, 0.01, models[0]
    # A conversation counts each message as it takes it.
    starts = not (run.state.asked or run.state.is_chat)
    rate = question.limits.rate if isinstance(question.limits, Limits) and starts else None
    outputs: dict[str, OutputLimit] = {}
    while True:
        config, price = kernel.config.models[name], kernel.models[name].price
        # A chat template can quote what the settings give it.
        most_in = prompt.size + FRAMING_TOKENS + len(str(config.settings.get("extra_body", "")).encode())
        if name not in outputs:
            outputs[name] = OutputLimit(run, name, await kernel.token_limits(name), most_in, models)
        output = outputs[name]
        if room is not None:
            output.fit_tokens(room)
        worst, extra = output.worst, output.extra_cost
        try:
            async with run.transaction() as tx:
                asked = Asked(
                    call=len(run.state.asked) + 1,
                    step=question.step,
                    model=name,
                    deadline=kernel.clock.stamp(config.timeout + GRACE),
                    speaker=question.speaker,
                    reserved_tokens=most_in + output.tokens if question.token_limit else 0,
                    reserved_usd=to_usd(worst) if price else None,
                    max_output_tokens=output.tokens,
                    extra_tokens=output.extra_tokens,
                    extra_usd=to_usd(extra) if extra else None,
                    prompt=_for_the_record(run, question, prompt, uses_actions(config)),
                )
                tx.then.append(asked)
                require_on(tx, run, name)
                if rate:
                    await budget.count_start(tx, run, rate)
                if worst:
                    accounts = budget.accounts(run, question.limits, tx.at)
                    check = output.require_money if extra else None
                    balances.reserve(tx, run.id, asked.call, worst, asked.deadline, accounts, check)
            return asked
        except SwitchedOff as off:
            name = next((model for model in models if model not in off.switches), models[0])
            if stop := run_is_off(run, off.switches, name):
                return stop
        except RateExceeded:
            assert rate is not None
            return budget.over_rate(run.state.name, run.state.actor, rate)
        except TooMuchOutput as too_much:
            output.lower_to(too_much.tokens)
        except Shortfall as shortfall:
            if not shortfall.for_now:
                return budget.over_limit(shortfall, worst)
            # Others may be waiting for what its own last call gives back.
            await run.commit()
            await budget.settle_overdue(kernel)
            await kernel.clock.sleep(wait)
            wait = min(wait * 2, 0.5)
            outputs.clear()


def _for_the_record(run: Run, question: Question, prompt: Prompt, as_actions: bool) -> dict[str, Any]:
    if run.unkept:
        # Without the bad answers that must not be on record.
        prompt = _prompt(question, retries.follow_ups(run.state.answers.get(question.step, []), {}), run.kernel.secrets)
    return PromptLog.of(run.state).difference(question.speaker, prompt, run.kernel.secrets, as_actions=as_actions)


async def _warn_of_silent_loss(kernel: Kernel, name: str, prompt: Prompt) -> None:
    """An agent folds its history to fit. A single request cannot, and the window may well be larger."""
    config, limits = kernel.config.models[name], await kernel.token_limits(name)
    if prompt.size // BYTES_A_TOKEN > limits.window and assumes_ollamas_window(config):
        _LOG.warning("The start of a prompt for %s may be dropped. %s.", name, window_advice(name, config))


async def _attempt(run: Run, question: Question, asked: Asked, prompt: Prompt, left: timedelta) -> Answered:
    name = asked.model
    model, timeout = run.kernel.models[name], run.kernel.config.models[name].timeout
    prompt.speaker, prompt.turn = question.speaker or run.state.name, run.state.turns[name, question.speaker]
    prompt.model, prompt.task = name, run.state.started.task
    prompt.max_output_tokens = asked.max_output_tokens
    timeout = min(timeout, left)
    began, tokens, cost = time.monotonic(), None, asked.reserved_usd
    try:
        listener = run.kernel.listeners.get(run.id)
        shown = live.shown_to(listener, asked.call, prompt, run.kernel.secrets, stream=question.stream)
        async with asyncio.timeout(timeout.total_seconds()), shown:
            reply = await model.send(prompt)
    except asyncio.CancelledError:
        with suppress(WriteConflict, StoreError):
            budget.lose(run, asked)
            await run.commit()
        raise
    except TimeoutError:
        result = ModelResult(outcome="timeout", problem=f"no answer came within {format_duration(timeout)}")
    except ModelFault as fault:
        after = None if fault.retry_after is None else round(min(max(fault.retry_after, 0), 86400) * 1000)
        size = prompt.size if fault.cause == "context" else 0
        result = ModelResult(
            outcome=fault.outcome, problem=to_text(fault), retry_after_ms=after, cause=fault.cause, prompt_bytes=size
        )
        cost = cost if fault.billed else "0"
    except Exception as error:
        result = ModelResult(outcome="failed", problem=f"{type(error).__name__}: {to_text(error)}")
    else:
        result = judge(reply, question.contract, bool(question.tools), run.kernel.secrets, run.state.call_ids)
        if run.state.brief and result.outcome != "ok":
            # The person can read their run's record, and even the complaint quotes the answer.
            run.unkept[asked.call] = result
            problem = STOPS.get(result.outcome, "it does not fit the contract")
            result = ModelResult(outcome=result.outcome, scrubbed=result.scrubbed, broke=result.broke, problem=problem)
        if (tokens := reply.tokens) and model.price:
            cost = to_usd(model.price.cost(tokens))
    return run.record_answer(asked, result, cost, tokens, round((time.monotonic() - began) * 1000))
