"""The one door to models. Every attempt is reserved, timed, checked against its contract and receipted."""

import asyncio
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from checkrein.config import Caps, FlowConfig, Limits
from checkrein.core.clock import format_duration
from checkrein.core.contracts import Contract
from checkrein.core.errors import ConfigError, StoreError
from checkrein.core.events import Event
from checkrein.core.money import to_usd
from checkrein.core.prompts import Message, ModelFault, Prompt, ToolSchema
from checkrein.core.secrets import Secrets
from checkrein.core.status import Stop
from checkrein.core.values import to_text
from checkrein.journal import balances, queries
from checkrein.journal.database import WriteConflict
from checkrein.kernel import budget, retries, spans
from checkrein.kernel.kernel import Kernel
from checkrein.kernel.replies import STOPS, judge
from checkrein.kernel.run import Run
from checkrein.kernel.switch import run_is_off

GRACE = timedelta(seconds=15)
"""Past a call's timeout, its process has this long to record the outcome before others settle it."""
FRAMING_TOKENS = 700
"""Room for what a provider wraps around a prompt, such as its preamble for tools or schemas."""
OUT_OF_TIME = Stop("limit", "limits.time passed while the model was being asked.", cause="time")
NOT_HERE = Stop("waiting", "Nothing is left to wait for; checkrein resume goes on with the run.")


@dataclass(frozen=True, slots=True)
class Question:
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
    token_limit: Callable[[int], Stop | None] | None = None
    """Given the bytes of each attempt's prompt, it stops one that could pass the limit."""

    @classmethod
    def of(cls, flow: FlowConfig, step: str, text: str, contract: Contract) -> "Question":
        return cls(step, flow.model, flow.instructions, [Message("user", text)], contract, flow.limits)


async def ask(run: Run, question: Question) -> Event | Stop:
    """The last attempt's record, which holds a `value` only if its outcome is `ok`."""
    kernel = run.kernel
    models = kernel.config.model_chain(question.model)
    ends = None if question.time_left is None else kernel.clock.now() + question.time_left
    while True:
        attempts = run.state.answers.get(question.step, [])
        if not (usable := retries.models_left(kernel.config, models, attempts, question.reasks)):
            return attempts[-1]
        if not run.live:
            return NOT_HERE
        if question.model not in run.prepared:
            # A flow that is off needs no key and no download, which is often why it is off.
            if off := run_is_off(run, queries.switches(kernel.journal.database)):
                return off
            if run.claimed:
                run.commit()
            for limits in (question.limits, *budget.limits_above(run)):
                await prepare(kernel, question.model, limits)
            run.prepared.add(question.model)
        if pause := retries.pause(attempts, usable[0]):
            run.commit()
            await kernel.clock.sleep(pause)
        if (left := None if ends is None else ends - kernel.clock.now()) is not None and left <= timedelta():
            return OUT_OF_TIME
        prompt = _prompt(question, retries.follow_ups(attempts, run.unkept), kernel.secrets)
        if question.token_limit and (stop := question.token_limit(prompt.size)):
            return stop
        asked = await _reserve(run, question, usable, prompt)
        if isinstance(asked, Stop):
            return asked
        with spans.model_call(run, asked):
            await _attempt(run, question, asked, prompt, left)
        if ends is not None and ends <= kernel.clock.now() and run.state.events[-1].facts["outcome"] == "timeout":
            return OUT_OF_TIME


async def prepare(kernel: Kernel, model: str, limits: Caps) -> None:
    for name in kernel.config.model_chain(model):
        require_price(kernel, limits, name)
        await kernel.models[name].prepare()


def require_price(kernel: Kernel, limits: Caps, name: str) -> None:
    if kernel.models[name].price is None and budget.is_capped(kernel.config, limits):
        raise ConfigError(
            f"models.{name}: the price of {kernel.config.models[name].use} is unknown, so a money cap cannot hold; "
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


async def _reserve(run: Run, question: Question, models: list[str], prompt: Prompt) -> Event | Stop:
    """Put the call on record, unless the switch or the ceiling forbids it."""
    kernel, wait = run.kernel, 0.01
    while True:
        with run.transaction() as tx:
            switches = queries.switches(tx)
            name = next((model for model in models if model not in switches), models[0])
            if off := run_is_off(run, switches, name):
                return off
            rate = question.limits.rate if isinstance(question.limits, Limits) and not run.state.asked else None
            if rate and (hasty := budget.over_rate(kernel, tx, run.state.name, run.state.actor, rate)):
                return hasty
            config, price = kernel.config.models[name], kernel.models[name].price
            worst = price.worst(prompt.size + FRAMING_TOKENS, config.max_output_tokens) if price else 0
            call, deadline = len(run.state.asked) + 1, kernel.clock.stamp(config.timeout + GRACE)
            accounts = budget.accounts(run, question.limits) if worst else []
            shortfall = balances.reserve(tx, run.id, call, worst, deadline, accounts)
            if shortfall is None:
                run.claim()
                if rate:
                    budget.count_start(tx, run, rate)
                facts = {"call": call, "step": question.step, "model": name, "deadline": deadline}
                facts |= {"speaker": question.speaker} if question.speaker else {}
                if question.token_limit:
                    facts["reserved_tokens"] = prompt.size + FRAMING_TOKENS + config.max_output_tokens
                return run.record_raw("asked", facts | {"reserved_usd": to_usd(worst) if price else None})
        if not shortfall.for_now:
            return budget.over_limit(shortfall, worst)
        budget.settle_overdue(kernel)
        await kernel.clock.sleep(wait)
        wait = min(wait * 2, 0.5)


async def _attempt(run: Run, question: Question, asked: Event, prompt: Prompt, left: timedelta | None) -> None:
    name, worst = asked.facts["model"], asked.facts["reserved_usd"]
    model, timeout = run.kernel.models[name], run.kernel.config.models[name].timeout
    prompt.speaker, prompt.turn = question.speaker or run.state.name, run.state.turns[name, question.speaker]
    prompt.model, prompt.task = name, run.state.started.facts.get("task", "")
    timeout = timeout if left is None else min(timeout, left)
    began, tokens, cost = time.monotonic(), None, worst
    more: dict[str, Any] = {}
    try:
        async with asyncio.timeout(timeout.total_seconds()):
            reply = await model.send(prompt)
    except asyncio.CancelledError:
        with suppress(WriteConflict, StoreError):
            budget.lose(run, asked)
            run.commit()
        raise
    except TimeoutError:
        outcome, content = "timeout", {"problem": f"no answer came within {format_duration(timeout)}"}
    except ModelFault as fault:
        outcome, content, cost = fault.outcome, {"problem": to_text(fault)}, worst if fault.billed else "0"
        if fault.retry_after is not None:
            more["retry_after_ms"] = round(min(max(fault.retry_after, 0), 86400) * 1000)
    except Exception as error:
        outcome, content = "failed", {"problem": f"{type(error).__name__}: {to_text(error)}"}
    else:
        outcome, content = judge(reply, question.contract, bool(question.tools), run.kernel.secrets, more)
        if run.state.brief and outcome != "ok":
            # The person can read their run's record, and even the complaint quotes the answer.
            run.unkept[asked.facts["call"]] = content
            content = {"problem": STOPS.get(outcome, "it does not fit the contract")}
        if (tokens := reply.tokens) and model.price:
            cost = to_usd(model.price.cost(tokens))
    millis = round((time.monotonic() - began) * 1000)
    budget.settle(run, asked, outcome, cost=cost, tokens=tokens, millis=millis, content=content, **more)
