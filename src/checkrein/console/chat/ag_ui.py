"""The AG-UI protocol, in which a confirmation is an interrupt."""

import json
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from typing import Any, Literal

from fastapi import Request, Response

from checkrein.console.api.routing import routes
from checkrein.console.chat.wire import (
    STREAM,
    Chats,
    Chunk,
    Posted,
    file_of,
    has_failed,
    outcome_of,
    require_taken,
    respond,
)
from checkrein.core.chat import (
    ApprovalEvent,
    CallEvent,
    ChatEvent,
    ChatMessage,
    ChatResult,
    EndEvent,
    ResultEvent,
    TextEvent,
)
from checkrein.core.errors import InputError
from checkrein.harness.chat import Chat, Confirmation, Events, Taken, awaits_actor, take_answers, take_message

router = routes("chat")
_ANSWER_SCHEMA = {
    "type": "object",
    "properties": {"approved": {"type": "boolean"}, "editedArgs": {"type": "object"}, "reason": {"type": "string"}},
    "required": ["approved"],
}


class AgSource(Posted):
    """Where a file's bytes are."""

    type: str
    value: str


class AgPart(Posted):
    """A text or a file."""

    type: str
    text: str = ""
    source: AgSource | None = None
    metadata: Any = None


class AgMessage(Posted):
    """One of the messages that the client holds."""

    id: str
    role: str
    content: str | list[AgPart] | dict[str, Any] | None = None


class AgAnswer(Posted):
    """What an interrupt's `responseSchema` asks for."""

    approved: bool
    edited_args: dict[str, Any] | None = None
    reason: str | None = None


class AgResume(Posted):
    """The client's word on one interrupt."""

    interrupt_id: str
    status: Literal["resolved", "cancelled"]
    payload: AgAnswer | None = None


class AgRequest(Posted):
    """AG-UI's `RunAgentInput`. Only the last message and `resume` are read, and never the client's tools or state."""

    thread_id: str
    run_id: str
    messages: list[AgMessage]
    resume: list[AgResume] | None = None
    forwarded_props: Any = None


class AgEncoder:
    """Writes a reply as one run. The protocol cannot take text back, but a snapshot of the messages replaces it."""

    def __init__(self, body: AgRequest, snapshot: Sequence[ChatMessage] | None) -> None:
        self._run = {"threadId": body.thread_id, "runId": body.run_id}
        self._text: str | None = None
        self._snapshot = snapshot
        self.corrected: Sequence[ChatMessage] | None = None
        """The messages to send before the end."""

    def begin(self) -> Iterable[Chunk]:
        yield {"type": "RUN_STARTED", **self._run}
        if self._snapshot is not None:
            yield _snapshot(self._snapshot)
        if self._snapshot == []:
            yield {"type": "RUN_FINISHED", **self._run}

    def encode(self, event: ChatEvent) -> Iterator[Chunk]:
        match event:
            case TextEvent(withdrawn=True):
                yield from self._end_text()
                yield {"type": "CUSTOM", "name": "withdrawn", "value": {"messageId": event.part}}
            case TextEvent():
                if event.part != self._text:
                    yield from self._end_text()
                    self._text = event.part
                    yield {"type": "TEXT_MESSAGE_START", "messageId": event.part, "role": "assistant"}
                yield {"type": "TEXT_MESSAGE_CONTENT", "messageId": event.part, "delta": event.text}
            case CallEvent():
                yield from self._end_text()
                call = {"toolCallId": event.call}
                yield {"type": "TOOL_CALL_START", **call, "toolCallName": event.tool, "parentMessageId": event.call}
                yield {"type": "TOOL_CALL_ARGS", **call, "delta": json.dumps(event.args)}
                yield {"type": "TOOL_CALL_END", **call}
            case ResultEvent() | ApprovalEvent(confirm=False):
                result = _result(event)
                yield {"type": "TOOL_CALL_RESULT", "messageId": result.pop("id"), **result}
            case EndEvent():
                yield from self._end(event.result)

    def fail(self, message: str) -> Iterable[Chunk]:
        yield {"type": "RUN_ERROR", "message": message}

    def _end_text(self) -> Iterator[Chunk]:
        if self._text:
            yield {"type": "TEXT_MESSAGE_END", "messageId": self._text}
        self._text = None

    def _end(self, result: ChatResult) -> Iterator[Chunk]:
        yield from self._end_text()
        if self.corrected is not None:
            yield _snapshot(self.corrected)
        if has_failed(result):
            yield {"type": "RUN_ERROR", "message": result.reason, "code": result.status}
            return
        interrupts = [_interrupt(approval) for approval in result.pending if approval.confirm]
        outcome = {"type": "interrupt", "interrupts": interrupts} if interrupts else {"type": "success"}
        waits = bool(result.approvals or result.waits)
        yield {
            "type": "RUN_FINISHED",
            **self._run,
            "outcome": outcome,
            "result": {"status": result.status, "waits": waits},
        }


@router.post("/ag-ui", **STREAM)
async def ag_ui_run(body: AgRequest, chats: Chats, request: Request) -> Response:
    """The `url` of AG-UI's `HttpAgent`: a new message, answers to interrupts, or with neither, all that was said."""
    facts = body.forwarded_props.get("input") if isinstance(body.forwarded_props, dict) else None
    chat, resumed, snapshot = await chats(body.thread_id, facts), body.resume or [], None
    events: AsyncIterator[ChatEvent]
    if body.messages and (message := body.messages[-1]).role == "user":
        if any(entry.status == "resolved" for entry in resumed):
            raise InputError("send either answers or a new message; a message cancels the open interrupts")
        events = require_taken(await _send(chat, message))
    elif answers := await _answers(chat, resumed):
        events = await take_answers(chat, answers)
    else:
        messages = await chat.messages()
        snapshot, events = messages[:-1], chat.follow(messages[-1].reply - 1 if messages else None)
    encoder = AgEncoder(body, snapshot)

    async def corrected() -> Events:
        withdrew = False
        async for event in events:
            withdrew |= isinstance(event, TextEvent) and event.withdrawn
            if withdrew and isinstance(event, EndEvent):
                encoder.corrected = await chat.messages()
            yield event

    return await respond(request, corrected(), encoder)


async def _send(chat: Chat, message: AgMessage) -> Taken:
    parts = message.content if isinstance(message.content, list) else []
    text = message.content if isinstance(message.content, str) else "\n\n".join(p.text for p in parts if p.text)
    files = [
        file_of(part.source.value if part.source and part.source.type == "data" else "?", _name_of(part))
        for part in parts
        if part.type != "text"
    ]
    return await take_message(chat, text, files, message.id)


def _name_of(part: AgPart) -> str:
    return str(part.metadata.get("filename", "")) if isinstance(part.metadata, dict) else ""


async def _answers(chat: Chat, resumed: list[AgResume]) -> list[Confirmation]:
    """The client has to cancel an interrupt even when it has expired or was withdrawn, which then answers nothing."""
    answers = []
    for entry in resumed:
        if entry.status == "cancelled":
            if await awaits_actor(chat, entry.interrupt_id):
                answers.append(Confirmation(entry.interrupt_id, False))
        elif (given := entry.payload) is None:
            raise InputError('an answer needs a payload, such as {"approved": true}')
        else:
            answers.append(Confirmation(entry.interrupt_id, given.approved, given.edited_args, given.reason or ""))
    return answers


def _interrupt(approval: ApprovalEvent) -> Chunk:
    return {
        "id": approval.approval,
        "reason": "tool_call",
        "message": approval.preview or f"Confirm {approval.tool} {json.dumps(approval.args, ensure_ascii=False)}",
        "toolCallId": approval.call,
        "responseSchema": _ANSWER_SCHEMA,
    } | ({"expiresAt": approval.expires} if approval.expires else {})


def _result(event: ResultEvent | ApprovalEvent) -> Chunk:
    """A call that waits for an approver has a result too, which its outcome replaces."""
    outcome = outcome_of(event) if isinstance(event, ResultEvent) else {"status": "waiting"}
    return {"id": f"{event.call}-result", "role": "tool", "toolCallId": event.call, "content": json.dumps(outcome)}


def _snapshot(messages: Sequence[ChatMessage]) -> Chunk:
    """No id is one that the client has from a stream, or it would keep that message in its old place."""
    listed: dict[str, Chunk] = {}
    for message in messages:
        if message.text and not message.events:
            listed[message.id] = {"role": message.role, "content": message.text}
        for event in message.events:
            match event:
                case TextEvent():
                    listed[f"{event.part}-s"] = {"role": "assistant", "content": event.text}
                case CallEvent():
                    function = {"name": event.tool, "arguments": json.dumps(event.args)}
                    call = {"id": event.call, "type": "function", "function": function}
                    listed[f"{event.call}-s"] = {"role": "assistant", "toolCalls": [call]}
                case ResultEvent() | ApprovalEvent(confirm=False):
                    listed[f"{event.call}-result"] = _result(event)
    return {"type": "MESSAGES_SNAPSHOT", "messages": [message | {"id": id} for id, message in listed.items()]}
