"""What the chat protocols share: whose conversation a request is for, its files, and the stream that answers it."""

import asyncio
import json
from base64 import b64decode
from collections.abc import AsyncGenerator, AsyncIterator, Iterable
from contextlib import aclosing
from typing import Annotated, Any, Protocol

from fastapi import Depends, HTTPException, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

from checkrein.console.access import Requester, kernel_of
from checkrein.console.errors import LOG
from checkrein.core.attachments import Attachment
from checkrein.core.chat import ChatEvent, ChatResult, ResultEvent
from checkrein.core.errors import InputError, format_error
from checkrein.harness.chat import Chat, Events, Taken

HEARTBEAT_EVERY = 15
"""In seconds. A proxy closes a connection that stays silent."""
INTERRUPTED = "The reply was interrupted. Reconnect to pick it up."
STREAM: dict[str, Any] = {
    "response_class": StreamingResponse,
    "responses": {200: {"content": {"text/event-stream": {}}}},
}
"""How a route that streams is described."""
Chunk = dict[str, Any]


class OpenChat(Protocol):
    """Gives the caller's conversation with this id. `input` is what the request offers as the host's facts."""

    async def __call__(self, id: str, input: Any = None) -> Chat: ...


async def _opener(request: Request, who: Requester) -> OpenChat:
    async def open_chat(id: str, input: Any = None) -> Chat:
        chat: Chat = await request.app.state.open_chat(request, who.actor, id, input)
        return chat

    return open_chat


Chats = Annotated[OpenChat, Depends(_opener)]


class Posted(BaseModel):
    """The base of what another project's client posts. Fields that are of no use here are ignored."""

    model_config = ConfigDict(strict=True, frozen=True, alias_generator=to_camel)


class Encoder(Protocol):
    """Puts one reply's events into the form of a protocol."""

    def begin(self) -> Iterable[Chunk]: ...

    def encode(self, event: ChatEvent) -> Iterable[Chunk]: ...

    def fail(self, message: str) -> Iterable[Chunk]: ...


def file_of(base64: str, name: str) -> Attachment:
    try:
        return Attachment(b64decode(base64, validate=True), name)
    except ValueError:
        raise InputError("a file must come within the request, in base64; no address is fetched") from None


def has_failed(result: ChatResult) -> bool:
    return result.status not in ("done", "waiting", "cancelled")


def outcome_of(event: ResultEvent) -> Chunk:
    return {"status": event.status} | ({} if event.value is None else {"value": event.value})


async def respond(
    request: Request, events: Events, encoder: Encoder, headers: dict[str, str] | None = None
) -> Response:
    """A client that goes ends only its stream, and the reply is still written."""
    scrub = kernel_of(request).secrets.scrub

    async def frames() -> AsyncGenerator[str, None]:
        yield _frames(encoder.begin())
        try:
            async with aclosing(_with_pauses(events)) as paced:
                async for event in paced:
                    yield _frames(encoder.encode(event) if event else ())
        except Exception as error:
            LOG.error("a reply could not be streamed: %s", scrub(format_error(error)))
            yield _frames(encoder.fail(INTERRUPTED))

    headers = {"X-Accel-Buffering": "no", "Cache-Control": "no-store, no-transform", **(headers or {})}
    return StreamingResponse(frames(), media_type="text/event-stream", headers=headers)


def _frames(chunks: Iterable[Chunk]) -> str:
    return "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks) or ":\n\n"


async def _with_pauses(events: AsyncIterator[ChatEvent]) -> AsyncGenerator[ChatEvent | None, None]:
    """With None each time that nothing has come for a while."""
    while True:
        coming = asyncio.ensure_future(anext(events, None))
        try:
            while not (await asyncio.wait([coming], timeout=HEARTBEAT_EVERY))[0]:
                yield None
        finally:
            coming.cancel()
        if (event := coming.result()) is None:
            return
        yield event


async def joined(first: Iterable[ChatEvent], rest: AsyncIterator[ChatEvent]) -> Events:
    for event in first:
        yield event
    async for event in rest:
        yield event


def require_taken(taken: Taken) -> Events:
    if taken.reply is None:
        raise HTTPException(429, "Too many messages. Wait a little, and send it again.")
    return taken.events
