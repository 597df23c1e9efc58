"""OpenTelemetry spans in the GenAI conventions. They hold facts only: never content, nor an error's words."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from checkrein.config import name_of
from checkrein.core.events import Asked
from checkrein.kernel.run import Run

if TYPE_CHECKING:
    from opentelemetry.trace import Tracer, TracerProvider

Attributes = dict[str, Any]
_SILENT = nullcontext()
_PROVIDERS = {
    "openai-chat": "openai",
    "openai-responses": "openai",
    "azure": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "google": "gcp.gemini",
    "google-gla": "gcp.gemini",
    "google-cloud": "gcp.vertex_ai",
    "google-vertex": "gcp.vertex_ai",
    "mistral": "mistral_ai",
    "xai": "x_ai",
}
"""Where the conventions spell a provider otherwise than its prefix does."""


def advance(run: Run) -> AbstractContextManager[None]:
    if (tracer := _tracer()) is None:
        return _SILENT
    name, what = run.state.name, run.kernel.traits_of(run.state).operation

    def outcome() -> Attributes:
        status = run.state.status
        return {"checkrein.status": status, "error.type": status if status == "failed" else None}

    known = {f"gen_ai.{what}.name": name, "checkrein.flow": run.state.started.flow}
    return _span(tracer, run, f"invoke_{what}", name, known, outcome)


def model_call(run: Run, asked: Asked) -> AbstractContextManager[None]:
    if (tracer := _tracer()) is None:
        return _SILENT
    name = asked.model
    config = run.kernel.config.models[name]
    provider, _, model = ("function", "", name) if callable(config.use) else str(name_of(config.use)).partition(":")

    def outcome() -> Attributes:
        answered = run.state.answers[asked.step][-1]
        found = _outcome(answered.outcome) | {"checkrein.cost_usd": answered.cost_usd}
        if tokens := answered.tokens:
            # In the conventions, the input includes what was cached.
            found["gen_ai.usage.input_tokens"] = tokens["input"] + tokens["cache_read"] + tokens["cache_write"]
            found["gen_ai.usage.output_tokens"] = tokens["output"]
            found["gen_ai.usage.cache_read.input_tokens"] = tokens["cache_read"]
            found["gen_ai.usage.cache_creation.input_tokens"] = tokens["cache_write"]
        return found

    known = {
        "gen_ai.provider.name": _PROVIDERS.get(provider, provider),
        "gen_ai.request.model": model,
        "gen_ai.request.max_tokens": asked.max_output_tokens,
    }
    return _span(tracer, run, "chat", model, known, outcome)


def effect(run: Run, key: str, tool: str) -> AbstractContextManager[None]:
    if (tracer := _tracer()) is None:
        return _SILENT

    def outcome() -> Attributes:
        result = run.state.proposal(key).result
        return _outcome(result.outcome) if result else {"checkrein.outcome": "unfinished"}

    known = {"gen_ai.tool.name": tool, "gen_ai.tool.call.id": key, "gen_ai.tool.type": "function"}
    return _span(tracer, run, "execute_tool", tool, known, outcome)


def _outcome(outcome: str) -> Attributes:
    return {"checkrein.outcome": outcome, "error.type": None if outcome in ("ok", "paused") else outcome}


def _tracer() -> "Tracer | None":
    # A host that has set a provider up has imported the API, so nobody else pays for importing it.
    get_provider = getattr(sys.modules.get("opentelemetry.trace"), "get_tracer_provider", None)
    return None if get_provider is None else _tracer_of(get_provider())


@lru_cache(maxsize=1)
def _tracer_of(provider: "TracerProvider") -> "Tracer | None":
    from opentelemetry.trace import NoOpTracerProvider, ProxyTracerProvider

    return None if isinstance(provider, NoOpTracerProvider | ProxyTracerProvider) else provider.get_tracer("checkrein")


@contextmanager
def _span(
    tracer: "Tracer", run: Run, operation: str, subject: str, known: Attributes, outcome: Callable[[], Attributes]
) -> Iterator[None]:
    from opentelemetry.trace import SpanKind, StatusCode

    with tracer.start_as_current_span(
        f"{operation} {subject}",
        kind=SpanKind.CLIENT if operation == "chat" else SpanKind.INTERNAL,
        attributes={"gen_ai.operation.name": operation, "gen_ai.conversation.id": run.id, **known},
        record_exception=False,
        set_status_on_exception=False,
    ) as span:
        found: Attributes = {}
        try:
            yield
            found = outcome()
        except BaseException as error:
            found = {"error.type": type(error).__name__}
            raise
        finally:
            span.set_attributes({name: value for name, value in found.items() if value is not None})
            if found.get("error.type"):
                span.set_status(StatusCode.ERROR)
