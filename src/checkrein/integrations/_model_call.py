"""One model request of a framework, from its reservation to its receipt.

A provider's SDK retries without telling the framework. Hooks on its HTTP client show each attempt, so the SDK keeps
its retries, and each has a reservation of its own.
"""

import inspect
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from types import TracebackType
from typing import Any, Self

from pydantic_core import to_json

from checkrein.core.errors import ConfigError, format_error
from checkrein.core.money import Tokens
from checkrein.flows.guard.framework.model_requests import ModelAddress, ModelAttempts, Reply, require_cappable
from checkrein.flows.guard.framework.request import GuardedRequest
from checkrein.integrations import RunStopped
from checkrein.kernel import budget
from checkrein.kernel.threads import blocking

HISTORY_AT_PROVIDER = "the provider keeps the history, whose size is unknown here; send it with each request"
_BUSY = (503, 529)
_SENDING: ContextVar["ModelCall | None"] = ContextVar("sending", default=None)


class ModelCall:
    """Enter it, send the request within `sending`, and set `reply`. With no reply, the worst case is charged."""

    def __init__(
        self,
        request: GuardedRequest,
        address: ModelAddress,
        *,
        sdk: Any,
        prompt: Any,
        output_tokens: int | None,
        unruled: Sequence[str],
        unbounded: str | None = None,
    ) -> None:
        """`sdk` is the provider's client, and `unruled` names the tools that the guard will not see called.

        `unbounded` is the reason, if there is one, why the cost of this request has no known bound.
        """
        self._request, self._address, self._unruled, self._unbounded = request, address, unruled, unbounded
        self._sees_retries, self._output_tokens = _watch(sdk), output_tokens
        self._size = len(to_json(prompt, bytes_mode="base64", inf_nan_mode="null", fallback=str))
        self._sent, self._status = 0, 0
        self._refusal: Exception | None = None
        self.output_limit: int | None = None
        """The limit to put on a request that has none."""
        self.reply: Reply | None = None

    async def __aenter__(self) -> Self:
        frameworks = self._request.frameworks
        for name in self._unruled:
            frameworks.tools.require_accepted(name)
        model = await frameworks.models.find(self._address)
        if capped := budget.is_capped(frameworks.kernel.config, frameworks.flow.config.limits):
            if self._unbounded:
                raise ConfigError(f"A money cap cannot hold, because {self._unbounded}.")
            require_cappable(model, self._address, sees_retries=self._sees_retries)
        session, own_limit = self._request.session, self._output_tokens
        self._attempts = ModelAttempts(session, model, self._size, own_limit, bool(self._unruled))
        await self._reserve()
        if caller := self._request.caller:
            caller.has_asked_a_model = True
        if capped and not own_limit:
            self.output_limit = self._attempts.output_tokens
        return self

    async def __aexit__(self, _kind: object, error: BaseException | None, _trace: TracebackType | None) -> None:
        if self.reply is not None:
            await self._attempts.answered(self.reply)
        else:
            await self._fail(format_error(error) if error else "the stream was left before its end")
        # The SDK has passed it off as a fault of the connection.
        if self._refusal is not None and isinstance(error, Exception):
            raise self._refusal from None

    def __enter__(self) -> Self:
        return blocking(self.__aenter__)()

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        blocking(self.__aexit__)(kind, error, trace)

    @contextmanager
    def sending(self) -> Iterator[None]:
        token = _SENDING.set(self)
        try:
            yield
        finally:
            _SENDING.reset(token)

    async def _reserve(self) -> None:
        if stop := await self._attempts.reserve():
            raise RunStopped(stop.status, stop.reason)

    async def _fail(self, problem: str) -> None:
        """A request that never left costs nothing, nor does one that the provider turned down."""
        unbilled = (self._sees_retries and not self._sent) or 300 <= self._status < 500 or self._status in _BUSY
        await self._attempts.failed(problem, billed=not unbilled)

    def is_retry(self) -> bool:
        self._sent += 1
        return self._sent > 1

    async def retry(self) -> None:
        if self._refusal is None:
            try:
                await self._fail(f"HTTP {self._status}" if self._status else "no answer came")
                self._status = 0
                return await self._reserve()
            except Exception as refusal:
                self._refusal = refusal
        raise self._refusal

    def saw(self, status: int) -> None:
        self._status = status


def is_sending() -> bool:
    """Whether the caller is inside a request that is reserved already."""
    return _SENDING.get() is not None


def tokens_of(total_input: int, output: int, cache_read: int, cache_write: int) -> Tokens | None:
    """All three frameworks count cached tokens within the input, and give zeros where no usage came."""
    fresh = max(total_input - cache_read - cache_write, 0)
    return Tokens(fresh, output, cache_read, cache_write) if total_input else None


def _watch(sdk: Any) -> bool:
    """False for a client that is not built on httpx, as those of OpenAI and Anthropic are."""
    http = getattr(sdk, "_client", None)
    if http is None or not isinstance(hooks := getattr(http, "event_hooks", None), dict):
        return False
    on_request, on_response = (
        (_arequest, _aresponse) if inspect.iscoroutinefunction(http.send) else (_request, _response)
    )
    if on_request not in hooks["request"]:
        hooks["request"].append(on_request)
        hooks["response"].append(on_response)
    return True


def _call_of(request: Any) -> ModelCall | None:
    return _SENDING.get() if request.method == "POST" else None


def _request(request: Any) -> None:
    if (call := _call_of(request)) and call.is_retry():
        blocking(call.retry)()


async def _arequest(request: Any) -> None:
    if (call := _call_of(request)) and call.is_retry():
        await call.retry()


def _response(response: Any) -> None:
    if call := _call_of(response.request):
        call.saw(response.status_code)


async def _aresponse(response: Any) -> None:
    _response(response)
