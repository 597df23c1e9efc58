"""Two things that servers do, and that the SDKs misread."""

import json
import re
from functools import cache
from typing import TYPE_CHECKING, Any

from pydantic_ai.usage import RequestUsage

if TYPE_CHECKING:
    import httpx2

_AN_ERROR = re.compile(rb'"error"\s*:\s*[{"]')
_STATUSES = {"overloaded_error": 529, "rate_limit_error": 429, "rate_limit_exceeded": 429, "insufficient_quota": 429}


async def restore_error_status(response: "httpx2.Response") -> None:
    """A gateway that has already sent 200 puts its error in the body, with the status that it meant."""
    is_json = response.headers.get("content-type", "").startswith("application/json")
    if response.status_code != 200 or not is_json or not _AN_ERROR.search(await response.aread()):
        return
    try:
        body = json.loads(response.content)
    except (ValueError, RecursionError):
        return
    if isinstance(body, dict) and body.get("error") and not any(map(body.get, ("choices", "output", "content"))):
        error = body["error"] if isinstance(body["error"], dict) else {}
        said = [str(error.get(key)) for key in ("code", "status", "type")]
        meant = (int(one) if re.fullmatch(r"[45]\d\d", one) else _STATUSES.get(one) for one in said)
        # With no status, it counts as a gateway's fault, behind which the model may have run.
        response.status_code = next(filter(None, meant), 502)


@cache
def counting_every_token(kind: type) -> type:
    """One of pydantic-ai's OpenAI classes, which also counts the reasoning that a server puts only in the total."""

    class CountingEveryToken(kind):  # type: ignore[misc]
        """Takes all of the total that is not input as output."""

        def _map_usage(self, response: Any) -> RequestUsage:
            usage: RequestUsage = super()._map_usage(response)
            if isinstance(total := getattr(response.usage, "total_tokens", None), int):
                usage.output_tokens = max(usage.output_tokens, total - usage.input_tokens)
            return usage

        @property
        def streamed_response_cls(self) -> type:
            return counting_every_token(super().streamed_response_cls)

    return CountingEveryToken
