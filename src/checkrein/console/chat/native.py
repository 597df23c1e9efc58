"""A conversation in Checkrein's own events, for a page that needs no library."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from typing import Annotated, Any

from fastapi import Query, Request, Response
from pydantic import BaseModel, Field

from checkrein.console.api.events import MOUNTED_FOR
from checkrein.console.api.routing import Body, reply, routes
from checkrein.console.chat.wire import STREAM, Chats, Chunk, file_of, joined, require_taken, respond
from checkrein.core.chat import ChatEvent, ChatMessage, EndEvent
from checkrein.harness.chat import Confirmation, Events, take_answers, take_message

router = routes("chat")


class PostedFile(Body):
    """A picture or a PDF."""

    name: str = ""
    data: str = Field(description="In base64.")


class MessageRequest(Body):
    """The next message."""

    message: str
    key: str | None = Field(None, description="The same key gives the same reply.")
    files: list[PostedFile] = Field([], description="Pictures and PDFs.")
    input: Any = Field(None, description="Facts that rules can trust, for a conversation that is new.")


class AnswerRequest(Body):
    """The caller's answer to a confirmation."""

    confirmed: bool
    edit: Any = Field(None, description="The whole new arguments.")


class StopRequest(Body):
    """It is empty. A body must be JSON, which no other site can make a browser send unasked."""


class StopResponse(BaseModel):
    """Whether a reply was being written."""

    stopped: bool


class NativeEncoder:
    """Writes each event as its own JSON, without what the conversation has cost the host."""

    def begin(self) -> Iterable[Chunk]:
        return ()

    def encode(self, event: ChatEvent) -> Iterable[Chunk]:
        chunk = event.to_json()
        if isinstance(event, EndEvent):
            del chunk["result"]["cost_usd"], chunk["result"]["tokens"]
        yield chunk

    def fail(self, message: str) -> Iterable[Chunk]:
        yield {"type": "error", "error": message}


@router.get("/conversations/{id}/messages", response_model=list[ChatMessage])
async def chat_messages(id: str, chats: Chats) -> Response:
    """All that has been said in the caller's conversation."""
    return reply(await (await chats(id)).messages())


@router.post("/conversations/{id}/messages", **STREAM)
async def chat_send(id: str, body: MessageRequest, chats: Chats, request: Request) -> Response:
    """Send a message, and get the events of the reply."""
    files = [file_of(file.data, file.name) for file in body.files]
    taken = await take_message(await chats(id, body.input), body.message, files, body.key)
    return await respond(request, require_taken(taken), NativeEncoder())


@router.post("/conversations/{id}/confirmations/{approval}", **STREAM)
async def chat_answer(id: str, approval: str, body: AnswerRequest, chats: Chats, request: Request) -> Response:
    """Confirm or decline a call, and get the events of the reply."""
    events = await take_answers(await chats(id), [Confirmation(approval, body.confirmed, body.edit)])
    return await respond(request, events, NativeEncoder())


@router.get("/conversations/{id}/reply", **STREAM)
async def chat_follow(
    id: str,
    chats: Chats,
    request: Request,
    after: Annotated[int | None, Query(ge=0, description="A reply's number. By default, the latest is sent.")] = None,
) -> Response:
    """The events of a reply from its start. If none has come within 20 seconds there are none, so ask again."""
    events = (await chats(id)).follow(after)

    async def in_time() -> Events:
        with suppress(TimeoutError):
            async with asyncio.timeout(MOUNTED_FOR):
                first = await anext(events, None)
            async for event in joined([first] if first else [], events):
                yield event

    return await respond(request, in_time(), NativeEncoder())


@router.post("/conversations/{id}/stop")
async def chat_stop(id: str, body: StopRequest, chats: Chats) -> StopResponse:
    """Stop the reply that is being written."""
    return StopResponse(stopped=await (await chats(id)).stop() is not None)
