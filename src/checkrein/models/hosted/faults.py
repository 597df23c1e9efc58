"""What an SDK's error means: whether to try again, and whether it may have cost money."""

import re
import textwrap
from typing import Literal

from pydantic_ai.exceptions import (
    ModelAPIError,
    ModelAuthenticationError,
    ModelConnectionError,
    ModelContextWindowExceededError,
    ModelHTTPError,
    ModelQuotaExceededError,
    ModelRateLimitError,
    ModelServerError,
    ModelTimeoutError,
    ModelUnavailableError,
    UserError,
)

from checkrein.core.prompts import ModelFault

_ABOUT_OUTPUT = re.compile(
    r"max(imum)?[ _]?(completion|output|new)?[ _]?tokens|in the (completion|output)|output tokens", re.I
)
_OVER_ALLOWANCE = re.compile(r"request too large for .* tokens per min|or fewer max_tokens", re.I)
"""Groq and OpenAI count the output limit against a minute's tokens, and OpenRouter against the account's credit."""
_TOO_LONG = re.compile(
    r"(prompt|input) is too long|exceeds? (the )?(available |model's )?(maximum )?context|maximum context length"
    r"|input token count .* exceeds|too (much media|many (images|documents))|many-images? requests",
    re.I,
)
"""As Anthropic, Bedrock, llama.cpp, vLLM and Gemini word it."""
_PASSING = (ModelRateLimitError, ModelServerError, ModelUnavailableError)


def fault_of(error: Exception, *, can_shrink: bool = False) -> ModelFault:
    """With `can_shrink`, the output limit was of the harness's own choosing, and a lower one could be tried."""
    if isinstance(error, ModelFault):
        return error
    if isinstance(error, ModelHTTPError):
        return _from_status(error, can_shrink)
    if isinstance(error, ModelConnectionError):
        if error.phase in ("pool", "connect"):
            return ModelFault("unavailable", "could not connect to the provider", billed=False)
        if isinstance(error, ModelTimeoutError):
            return ModelFault("unavailable", "the provider did not answer in time", billed=True)
        return ModelFault("unavailable", _line(f"the connection failed: {error}"), billed=True)
    if isinstance(error, UserError):
        return ModelFault("failed", _line(f"the prompt could not be sent: {error}"), billed=False)
    if isinstance(error, _PASSING):
        return ModelFault("unavailable", _line(f"the provider failed: {error}"), billed=True)
    detail = error.message if isinstance(error, ModelAPIError) else type(error).__name__
    return ModelFault("failed", _line(f"no readable reply came: {detail}"), billed=True)


def _from_status(error: ModelHTTPError, can_shrink: bool) -> ModelFault:
    status, code = error.status_code, error.provider_error_code or ""
    outcome: Literal["unavailable", "denied", "failed"] = "failed"
    if cause := _cause(error, can_shrink):
        outcome = "failed"
    elif status in (401, 403) or isinstance(error, ModelAuthenticationError) or code.startswith("AccessDenied"):
        outcome = "denied"
    elif status in (408, 409, 429) or status >= 500 or isinstance(error, ModelRateLimitError):
        outcome = "unavailable"
    # Behind a gateway's 502 or 504, as behind Bedrock's own timeout, the model may have run.
    turned_away = (400 <= status < 500 or status in (500, 503, 529)) and code != "ModelTimeoutException"
    return ModelFault(
        outcome,
        _line(f"HTTP {status}: {_said(error.body)}").removesuffix(":"),
        billed=error.in_stream or not turned_away,
        retry_after=_retry_after(error),
        cause=cause,
    )


def _cause(error: ModelHTTPError, can_shrink: bool) -> Literal["context", "output_limit", "quota"] | None:
    said = _said(error.body)[:2000]
    if can_shrink and error.status_code in (402, 413, 429) and _OVER_ALLOWANCE.search(said):
        return "output_limit"
    # Gemini calls a limit for each minute a quota too, and says when to come back.
    if isinstance(error, ModelQuotaExceededError) and error.status_code != 403 and error.retry_after is None:
        return "quota"
    said = said if error.status_code in (400, 413, 422) else ""
    if can_shrink and _ABOUT_OUTPUT.search(said):
        return "output_limit"
    too_long = isinstance(error, ModelContextWindowExceededError) or error.status_code == 413 or _TOO_LONG.search(said)
    return "context" if too_long else None


def _retry_after(error: ModelHTTPError) -> float | None:
    """pydantic-ai reads milliseconds, dates and whole seconds. Some gateways send a fraction."""
    header = (error.headers or {}).get("retry-after", "")
    if error.retry_after is None and re.fullmatch(r"\d{1,9}\.\d+", header):
        return float(header)
    return error.retry_after


def _said(body: object) -> str:
    """The provider's own sentence, from wherever in the body it keeps it."""
    if isinstance(body, dict):
        return _said(next(filter(None, map(body.get, ("error", "Error", "message", "Message", "detail"))), ""))
    return body if isinstance(body, str) else ""


def _line(text: str) -> str:
    """Cut only between words, since half of a quoted key would no longer be found and scrubbed."""
    printable = "".join(letter if letter.isprintable() else " " for letter in text[:10_000])
    return textwrap.shorten(printable, 240, placeholder=" ...", break_long_words=False, break_on_hyphens=False)
