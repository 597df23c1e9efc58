"""Vercel AI SDK's UI message stream, as `useChat` speaks it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from fastapi import Request, Response

from checkrein.console.api.routing import reply, routes
from checkrein.console.chat.wire import (
    STREAM,
    Chats,
    Chunk,
    Posted,
    file_of,
    has_failed,
    joined,
    outcome_of,
    require_taken,
    respond,
)
from checkrein.core.chat import ApprovalEvent, CallEvent, ChatEvent, ChatMessage, EndEvent, ResultEvent, TextEvent
from checkrein.core.errors import InputError
from checkrein.harness.chat import Confirmation, take_answers, take_message

router = routes("chat")
_HEADERS = {"x-vercel-ai-ui-message-stream": "v1"}
_WITHDRAWN = {"checkrein": {"withdrawn": True}}
_WAITING = {"status": "waiting"}


class UiApproval(Posted):
    """A person's answer, on the part of the call that it is about."""

    id: str
    approved: bool | None = None
    reason: str | None = None


class UiPart(Posted):
    """A text, a file or a call."""

    type: str
    text: str = ""
    url: str = ""
    filename: str | None = None
    tool_call_id: str | None = None
    state: str | None = None
    approval: UiApproval | None = None


class UiMessage(Posted):
    """One of the messages that the client holds."""

    id: str
    role: str
    parts: list[UiPart]


class UiRequest(Posted):
    """What `useChat` posts. Only the last message is read, or else the one that has the new answers."""

    id: str
    messages: list[UiMessage]
    trigger: str = "submit-message"
    message_id: str | None = None
    input: Any = None


class UiEncoder:
    """Writes replies as the chunks of one assistant's message."""

    def __init__(self, message: str | None, known: Iterable[str | None] = ()) -> None:
        """Without the id of a `message`, it adds to the client's own, which has the `known` calls."""
        self._message, self._known = message, set(known)
        self._text: str | None = None
        self._unanswered: list[str] = []

    def begin(self) -> Iterable[Chunk]:
        yield {"type": "start"} | ({"messageId": self._message} if self._message else {})
        yield {"type": "start-step"}

    def encode(self, event: ChatEvent) -> Iterator[Chunk]:
        if isinstance(event, TextEvent):
            yield from self._write(event)
        elif isinstance(event, EndEvent):
            yield from self._end(event)
        else:
            yield from self._call(event)

    def fail(self, message: str) -> Iterable[Chunk]:
        yield {"type": "error", "errorText": message}

    def _write(self, event: TextEvent) -> Iterator[Chunk]:
        if event.withdrawn:
            yield from self._end_text(providerMetadata=_WITHDRAWN)
            return
        if event.part != self._text:
            yield from self._end_text()
            self._text = event.part
            yield {"type": "text-start", "id": event.part}
        yield {"type": "text-delta", "id": event.part, "delta": event.text}

    def _end_text(self, **more: Any) -> Iterator[Chunk]:
        if self._text:
            yield {"type": "text-end", "id": self._text, **more}
        self._text = None

    def _call(self, event: CallEvent | ApprovalEvent | ResultEvent) -> Iterator[Chunk]:
        """`providerExecuted` tells the client that it is not to run the call itself."""
        call = {"toolCallId": event.call}
        ours = call | {"providerExecuted": True}
        if event.call not in self._known:
            self._known.add(event.call)
            yield {"type": "tool-input-available", **ours, "toolName": event.tool, "input": event.args}
        self._unanswered = [one for one in self._unanswered if one != event.call]
        if isinstance(event, ApprovalEvent) and event.confirm:
            shown = _descriptor(event)
            yield {"type": "tool-approval-request", **call, "approvalId": event.approval, "approvalDescriptor": shown}
        elif not isinstance(event, ResultEvent):
            self._unanswered.append(event.call)
        elif event.status == "declined":
            yield {"type": "tool-output-denied", **call}
        elif event.status == "done":
            yield {"type": "tool-output-available", **ours, "output": outcome_of(event)}
        else:
            yield {"type": "tool-output-error", **ours, "errorText": event.status}

    def _end(self, end: EndEvent) -> Iterator[Chunk]:
        result = end.result
        yield from self._end_text()
        # The client sends no answers while any call beside them has no output.
        for call in self._unanswered:
            yield {"type": "tool-output-available", "toolCallId": call, "providerExecuted": True, "output": _WAITING}
        if has_failed(result):
            yield from self.fail(result.reason)
            return
        yield {"type": "finish-step"}
        waits = bool(result.approvals or result.waits)
        yield {"type": "finish", "finishReason": "stop", "messageMetadata": {"status": result.status, "waits": waits}}


@router.post("/ai-sdk", **STREAM)
async def ai_sdk_send(body: UiRequest, chats: Chats, request: Request) -> Response:
    """The `api` of Vercel AI SDK's chat transport: a new message, or answers to confirmations."""
    if not body.messages:
        raise InputError("messages is empty")
    chat = await chats(body.id, body.input)
    message = next((one for one in body.messages if one.id == body.message_id), body.messages[-1])
    if message.role == "user":
        text = "\n\n".join(part.text for part in message.parts if part.type == "text")
        files = [
            file_of(part.url.partition(";base64,")[2] or "?", part.filename or "")
            for part in message.parts
            if part.type == "file"
        ]
        # What was said and done stands. Only a reply that failed is worth asking for again.
        last = (await chat.messages())[-1:] if body.trigger == "regenerate-message" else []
        again = any(one.status not in ("done", "waiting", "running") for one in last)
        taken = await take_message(chat, text, files, None if again else message.id)
        return await respond(request, require_taken(taken), UiEncoder(taken.reply), _HEADERS)
    answers = [
        Confirmation(answer.id, answer.approved, None, answer.reason or "")
        for part in message.parts
        if part.state == "approval-responded" and (answer := part.approval) and answer.approved is not None
    ]
    if not answers:
        raise InputError("the last message is neither the user's, nor has it an answer to a confirmation")
    encoder = UiEncoder(None, (part.tool_call_id for part in message.parts))
    return await respond(request, await take_answers(chat, answers), encoder, _HEADERS)


@router.get("/ai-sdk/{id}/stream", response_class=STREAM["response_class"], responses=STREAM["responses"] | {204: {}})
async def ai_sdk_resume(id: str, chats: Chats, request: Request) -> Response:
    """The assistant's last message from its start, for `resumeStream`. It brings an approver's outcome too."""
    chat = await chats(id)
    if not (messages := _grouped(await chat.messages())):
        return Response(status_code=204)
    *earlier, latest = group = messages[-1]
    events = joined((event for one in earlier for event in one.events), chat.follow(latest.reply - 1))
    return await respond(request, events, UiEncoder(group[0].id), _HEADERS)


@router.get("/ai-sdk/{id}/messages", response_model=list[dict[str, Any]])
async def ai_sdk_messages(id: str, chats: Chats) -> Response:
    """The conversation as UI messages, for a page that is loaded afresh."""
    messages = await (await chats(id)).messages()
    parts: dict[str, Chunk] = {}
    return reply([{"id": one[0].id, "role": one[0].role, "parts": _parts(one, parts)} for one in _grouped(messages)])


def _grouped(messages: Sequence[ChatMessage]) -> list[list[ChatMessage]]:
    """The client shows the replies between two of the user's messages as one."""
    groups: list[list[ChatMessage]] = []
    for message in messages:
        if groups and groups[-1][0].role == message.role == "assistant":
            groups[-1].append(message)
        else:
            groups.append([message])
    return groups


def _parts(group: list[ChatMessage], calls: dict[str, Chunk]) -> list[Chunk]:
    """Each call is shown where it was made, as it now stands. `calls` has those of the messages before."""
    parts: list[Chunk] = [{"type": "text", "text": one.text} for one in group if one.text and not one.events]
    for event in (event for message in group for event in message.events):
        if isinstance(event, TextEvent):
            parts.append({"type": "text", "text": event.text, "state": "done"})
        elif not isinstance(event, EndEvent):
            if event.call not in calls:
                parts.append(calls.setdefault(event.call, {}))
            part = calls[event.call]
            kind, asked = part.get("type", f"tool-{event.tool}"), part.get("approval")
            part.clear()
            part |= {"type": kind, "toolCallId": event.call, "input": event.args, "providerExecuted": True}
            part |= _state(event, asked)
    return parts


def _state(event: CallEvent | ApprovalEvent | ResultEvent, asked: Chunk | None) -> Chunk:
    if isinstance(event, ApprovalEvent) and event.confirm:
        return {"state": "approval-requested", "approval": {"id": event.approval, "descriptor": _descriptor(event)}}
    if not isinstance(event, ResultEvent):
        return {"state": "output-available", "output": _WAITING}
    if event.status == "declined" and asked:
        return {"state": "output-denied", "approval": asked | {"approved": False}}
    if event.status == "done":
        return {"state": "output-available", "output": outcome_of(event)}
    return {"state": "output-error", "errorText": event.status}


def _descriptor(event: ApprovalEvent) -> Chunk:
    return {"tool": event.tool, "args": event.args, "preview": event.preview, "expires": event.expires}
