"""A completion by the local model whose text is passed on as it comes."""

import json
from collections.abc import Callable
from contextlib import aclosing
from typing import Any

from checkrein.models.local.process import ModelProcess


async def stream_completion(
    server: ModelProcess, path: str, request: dict[str, Any], on_text: Callable[[str], None]
) -> Any:
    """What the server would have answered without streaming. Raises ConnectionError if the stream ends early."""
    pieces, reason = [], None
    streamed = request | {"stream": True, "stream_options": {"include_usage": True}}
    async with aclosing(server.lines(path, streamed)) as lines:
        async for line in lines:
            if not (data := line.removeprefix("data:").strip()).startswith("{"):
                continue
            if "error" in (chunk := json.loads(data)):
                return chunk
            for choice in chunk["choices"]:
                reason = choice["finish_reason"] or reason
                if piece := choice["delta"].get("content"):
                    pieces.append(piece)
                    on_text(piece)
            if reason and chunk.get("usage"):
                choice = {"message": {"content": "".join(pieces)}, "finish_reason": reason}
                return {"choices": [choice], "usage": chunk["usage"]}
    raise ConnectionError("the stream ended before the answer did")
