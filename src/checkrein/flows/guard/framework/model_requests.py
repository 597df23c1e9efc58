"""Reserves and settles the model requests that a framework sends itself."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import NamedTuple
from urllib.parse import urlsplit

from checkrein.config import ModelConfig
from checkrein.core.errors import ConfigError
from checkrein.core.events import Asked, ModelResult
from checkrein.core.money import Price, Tokens, to_usd
from checkrein.core.status import Stop
from checkrein.core.values import dumps, to_text
from checkrein.flows.guard.framework.provenance import UnruledTools
from checkrein.flows.guard.framework.session import FrameworkSession
from checkrein.flows.guard.framework.tools import read_leniently
from checkrein.flows.guard.session import UnsavedResult
from checkrein.journal import balances
from checkrein.journal.balances import Shortfall
from checkrein.journal.database import WriteConflict
from checkrein.kernel import budget
from checkrein.kernel.ask import FRAMING_TOKENS, GRACE
from checkrein.kernel.kernel import Kernel
from checkrein.kernel.switch import SwitchedOff, require_on
from checkrein.kernel.threads import call_blocking
from checkrein.models.hosted.endpoints import Endpoint
from checkrein.models.hosted.prices import listed_price
from checkrein.models.limits import most_output


class ModelAddress(NamedTuple):
    """The model that a framework asks, as far as the framework says."""

    provider: str
    name: str
    url: str | None


class Reply(NamedTuple):
    """What a model answered."""

    tokens: Tokens | None
    text: str = ""
    calls: Sequence[tuple[str, str, str]] = ()
    """The id, the tool and the arguments of each."""


@dataclass(frozen=True, slots=True)
class KnownModel:
    """What the project knows of such a model."""

    name: str
    """Its entry in `[models]`, or else the provider's name for it."""
    price: Price | None
    least_output: int
    most_output: int
    timeout: timedelta
    retries: int


class FrameworkModels:
    """Finds the entry in `[models]`, and the price, of each model that frameworks ask."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._known: dict[ModelAddress, KnownModel] = {}

    async def find(self, address: ModelAddress) -> KnownModel:
        if address not in self._known:
            self._known[address] = await call_blocking(partial(self._look_up, address))
        return self._known[address]

    def _look_up(self, address: ModelAddress) -> KnownModel:
        host, entries = urlsplit(address.url or "").hostname, self._kernel.config.models.items()
        named = [one for one in (Endpoint(*entry) for entry in entries) if one.model == address.name]
        here = [one for one in named if one.host == host] or [one for one in named if not one.config.base_url]
        if here:
            name, config, price = here[0].name, here[0].config, self._kernel.models[here[0].name].price
        else:
            name, config = address.name, ModelConfig(use=f"{address.provider}:{address.name}", base_url=address.url)
            price = listed_price(Endpoint(name, config))
        return KnownModel(name, price, config.max_output_tokens, most_output(config), config.timeout, config.retries)


def require_cappable(model: KnownModel, address: ModelAddress, *, sees_retries: bool) -> None:
    entry = f'an entry in [models] with use = "{address.provider}:{address.name}"'
    if model.price is None:
        raise ConfigError(
            f"The price of {address.name} is unknown, so a spending cap cannot be enforced. "
            f"Give it {entry} and price = {{ input = ..., output = ... }}, in USD a million tokens."
        )
    if model.retries and not sees_retries:
        raise ConfigError(
            f"The client of {address.name} may retry on its own, so a spending cap cannot be enforced. "
            f"Switch its retries off, and say so in {entry} and retries = 0."
        )


class ModelAttempts:
    """The attempts at one request. Each is reserved before it is sent, and settled before the next."""

    def __init__(
        self, session: FrameworkSession, model: KnownModel, size: int, limit: int | None, unruled: bool
    ) -> None:
        """`size` is the request's bytes, which it has no more tokens than. `limit` is its own limit on output."""
        self._session, self._model, self._unruled = session, model, unruled
        self._input_tokens, self._least_output = size + FRAMING_TOKENS, limit or model.least_output
        self.output_tokens = limit or model.most_output
        """If the request has no limit, this shrinks to what the caps leave for its first attempt."""
        self._open: tuple[str, Asked] | None = None
        self._began = 0.0

    @property
    def _worst(self) -> int:
        return self._model.price.worst(self._input_tokens, self.output_tokens) if self._model.price else 0

    async def reserve(self) -> Stop | None:
        """None once the attempt is on record."""
        kernel, wait = self._session.kernel, 0.01
        while True:
            with suppress(WriteConflict):
                if not isinstance(refusal := await self._try(), Shortfall):
                    self._least_output = self.output_tokens
                    return refusal
                if not refusal.for_now:
                    if self.output_tokens <= self._least_output or (price := self._model.price) is None:
                        return budget.over_limit(refusal, self._worst)
                    affordable = budget.affordable_output(refusal.left, price, self._input_tokens, self.output_tokens)
                    self.output_tokens = max(affordable, self._least_output)
                    continue
                # The lock is free meanwhile, as the room may be held by another request of this session.
                await budget.settle_overdue(kernel)
                await kernel.clock.sleep(wait)
                wait = min(wait * 2, 0.5)

    async def _try(self) -> Stop | Shortfall | None:
        session, model = self._session, self._model
        async with session.locked() as run:
            session.flow.reopen(run)
            number = len(run.state.asked) + 1
            asked = Asked(
                call=number,
                step=f"request {number}",
                model=model.name,
                deadline=run.kernel.clock.stamp(model.timeout + GRACE),
                reserved_usd=to_usd(self._worst) if model.price else None,
            ).including(UnruledTools(unruled=self._unruled))
            try:
                async with run.transaction() as tx:
                    tx.then.append(asked)
                    require_on(tx, run, model.name)
                    if self._worst:
                        accounts = budget.accounts(run, session.flow.config.limits, tx.at)
                        balances.reserve(tx, run.id, number, self._worst, asked.deadline, accounts)
            except (SwitchedOff, Shortfall) as error:
                refusal = error.stop if isinstance(error, SwitchedOff) else error
            else:
                self._open, self._began = (run.id, asked), time.monotonic()
                return None
        await session.save()
        return refusal

    async def answered(self, reply: Reply) -> None:
        """A reply with no usage is charged its worst case."""
        calls = [(id, tool, dumps(read_leniently(args))) for id, tool, args in reply.calls]
        text = to_text(reply.text)
        result = ModelResult(outcome="ok", calls=calls, text=text) if calls else ModelResult(outcome="ok", value=text)
        await self._settle(result, reply.tokens, billed=True)

    async def failed(self, problem: str, *, billed: bool) -> None:
        await self._settle(ModelResult(outcome="failed", problem=to_text(problem)), None, billed=billed)

    async def _settle(self, result: ModelResult, tokens: Tokens | None, *, billed: bool) -> None:
        if self._open is None:
            return
        (run_id, asked), self._open, price = self._open, None, self._model.price
        cost = to_usd(price.cost(tokens)) if price and tokens else asked.reserved_usd if billed else "0"
        millis = round((time.monotonic() - self._began) * 1000)
        async with self._session.locked() as run:
            # Another process settles a request that is overdue.
            if run.id != run_id or asked.call not in run.state.unanswered:
                return
            answered = UnsavedResult(run, run.record_answer(asked, result, cost, tokens, millis))
        await self._session.keep(answered, defer=self._session.defers and bool(result.calls))
