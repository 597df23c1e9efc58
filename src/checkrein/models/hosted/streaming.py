"""A request to a hosted model whose text is passed on as it comes."""

from collections.abc import Callable
from typing import Any

from pydantic_ai.direct import model_request, model_request_stream
from pydantic_ai.messages import ModelResponse, PartDeltaEvent, PartStartEvent, TextPart, TextPartDelta

from checkrein.core.prompts import ModelFault

_ENDED_EARLY = "the stream ended before the answer did; if this server cannot stream, set stream = false"


async def request(on_text: Callable[[str], None] | None, *args: Any, **named: Any) -> ModelResponse:
    """The arguments are those of `model_request`. Without `on_text`, the provider is not asked to stream."""
    if on_text is None:
        return await model_request(*args, **named)
    async with model_request_stream(*args, **named) as stream:
        async for event in stream:
            match event:
                case PartStartEvent(part=TextPart(content=text)):
                    on_text(text)
                case PartDeltaEvent(delta=TextPartDelta(content_delta=text)):
                    on_text(text)
        response = stream.get()
    # A stream that just stops raises nothing, and may read as a normal stop. Its usage, if it has any, is too low.
    if response.finish_reason != "content_filter" and not (response.provider_details or {}).get("finish_reason"):
        raise ModelFault("unavailable", _ENDED_EARLY, billed=True)
    return response
