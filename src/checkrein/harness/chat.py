"""A conversation, as the host holds it."""

import secrets
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Sequence
from contextlib import aclosing
from dataclasses import replace
from typing import Any, NamedTuple

from checkrein.core.chat import ChatEvent, ChatMessage, ChatResult, EndEvent
from checkrein.core.errors import InputError, NotAllowed, NotFound
from checkrein.core.money import Tokens
from checkrein.core.status import Stop
from checkrein.core.values import canonical, quote, to_text
from checkrein.files.attachments import AttachmentSource
from checkrein.flows.agent import deferral
from checkrein.flows.agent.events import ChatInput
from checkrein.flows.chat.conversation import Conversation, NewMessage, text_of
from checkrein.flows.chat.log import ChatLog, message_id
from checkrein.harness.replies import Follower
from checkrein.journal.store import new_run_id
from checkrein.kernel.attachments import admit_attachments
from checkrein.kernel.starts import admit, admit_text, checked_key
from checkrein.kernel.threads import blocking
from checkrein.worker.dispatcher import Dispatcher

Events = AsyncGenerator[ChatEvent, None]


class Confirmation(NamedTuple):
    """The actor's answer to one confirmation."""

    approval: str
    yes: bool
    edit: object = None
    reason: str = ""


class Taken(NamedTuple):
    """A message that is on record, with its reply. One that was refused has no id, and only an end."""

    reply: str | None
    events: Events


class Chat:
    """One actor's conversation with an agent, from `Harness.chat`. It holds no state, so make one for each request.

    A reply is written to its end even if its caller is cancelled or stops reading.
    """

    def __init__(self, conversation: Conversation, dispatch: Dispatcher, details: bool) -> None:
        self._conversation, self._dispatch, self._details = conversation, dispatch, details
        self._kernel = conversation.project.kernel

    @property
    def id(self) -> str:
        """With the actor, it gives this conversation again."""
        return self._conversation.id

    async def send(
        self, message: str, *, attachments: Sequence[AttachmentSource] = (), key: str | None = None
    ) -> ChatResult:
        """Send a message, and wait for the reply. A `key` that was used before gives the same reply again."""
        return await _result((await take_message(self, message, attachments, key, details=True)).events)

    async def stream(
        self, message: str, *, attachments: Sequence[AttachmentSource] = (), key: str | None = None
    ) -> AsyncIterator[ChatEvent]:
        """As `send`, with the reply's events as they happen. The last is its `end`."""
        async with aclosing((await take_message(self, message, attachments, key)).events) as events:
            async for event in events:
                yield event

    async def confirm(self, approval: str, *, edit: object = None) -> ChatResult:
        """Say yes to a confirmation, and wait for the reply that follows. `edit` replaces the call's arguments."""
        return await _result(await take_answers(self, [Confirmation(approval, True, edit)], details=True))

    async def decline(self, approval: str, *, reason: str = "") -> ChatResult:
        """Say no to a confirmation, and wait for the reply that follows."""
        return await _result(await take_answers(self, [Confirmation(approval, False, None, reason)], details=True))

    async def stream_answer(self, approval: str, *, confirmed: bool, edit: object = None) -> AsyncIterator[ChatEvent]:
        """As `confirm` or `decline`, with the events of the reply."""
        async with aclosing(await take_answers(self, [Confirmation(approval, confirmed, edit)])) as events:
            async for event in events:
                yield event

    async def follow(self, after: int | None = None) -> AsyncIterator[ChatEvent]:
        """The latest reply from its start, even one that is still being written, or the one `after` that number.

        While a call waits, it waits for the reply that brings the outcome. If none can come, there are no events.
        """
        if after is not None and (type(after) is not int or after < 0):
            raise InputError("after must be the number of a reply")
        if log := (await self._conversation.find())[0]:
            number = max(len(log.replies), 1) if after is None else after + 1
            async with aclosing(self._follower(log).events(number, number)) as events:
                async for event in events:
                    yield event

    async def messages(self) -> list[ChatMessage]:
        """All that has been said, oldest first. A conversation that is new or was pruned has none."""
        log, _ = await self._conversation.find()
        if log is None or not log.replies:
            return []
        follower, started = self._follower(log), log.state.started
        below = await follower.approvals_below()
        found = [
            _message(log, role, text, started.at, 0, id=f"{log.run}-h{number}")
            for number, (role, text) in enumerate(started.view(ChatInput).history, 1)
        ]
        with log.lock:
            for reply in log.replies:
                if said := reply.message:
                    names = [file["name"] for file in said.attachments]
                    found.append(_message(log, "user", text_of(said), said.at, reply.number, attachments=names))
                events = [*map(follower.redacted, reply.events), *(below if reply is log.replies[-1] else ())]
                status = reply.result.status if reply.result else "running"
                found.append(
                    _message(log, "assistant", reply.text, reply.at, reply.number, events=events, status=status)
                )
        return found

    async def stop(self) -> ChatResult | None:
        """Stop the reply that is being written, if there is one. A tool that has begun is left to finish."""
        log, _ = await self._conversation.find()
        if log is None or not log.busy:
            return None
        await self._conversation.halt(log, number := len(log.replies))
        return await _result(self._follower(log, details=True).events(number, number))

    def stream_sync(
        self, message: str, *, attachments: Sequence[AttachmentSource] = (), key: str | None = None
    ) -> Iterator[ChatEvent]:
        """The blocking twin of `stream`."""
        events = blocking(take_message)(self, message, attachments, key).events

        async def read() -> ChatEvent | None:
            return await anext(events, None)

        yield from iter(blocking(read), None)

    def _follower(self, log: ChatLog, *, details: bool = False) -> Follower:
        return Follower(self._conversation, self._dispatch, log, details=details or self._details)

    send_sync = blocking(send)
    confirm_sync = blocking(confirm)
    decline_sync = blocking(decline)
    messages_sync = blocking(messages)
    stop_sync = blocking(stop)


# The rest is not public. A server needs these two steps apart, so that a refusal comes before its response begins.


async def take_message(
    chat: Chat, text: str, files: Sequence[AttachmentSource], key: str | None, *, details: bool = False
) -> Taken:
    """Returns once the message is on record, or was refused for the rate."""
    conversation, kernel, here = chat._conversation, chat._kernel, chat._dispatch.here
    attachments = await admit_attachments(kernel, conversation.agent.config.model, files)
    text = admit_text(kernel, "(See what is attached.)" if attachments and text == "" else text, "the message")
    named = ["message", conversation.id, secrets.token_hex() if key is None else checked_key(key)]
    message = NewMessage(text, attachments, (await kernel.open()).blind(canonical(named)))
    await conversation.require_room(message)
    while True:
        log, runs = await conversation.find()
        if log and (earlier := log.by_key.get(message.key)):
            if earlier.message is None or not message.is_same(earlier.message):
                raise InputError(f"the key {quote(key)} was used for a different message; use a new one")
            events = chat._follower(log, details=details).events(earlier.number, earlier.number, repeat=True)
            return Taken(message_id(log.run, earlier.number, "assistant"), events)
        if refusal := await conversation.over_rate():
            return _refused(chat, log or ChatLog(""), refusal, details)
        if log is None or log.has_ended(conversation.idle_since):
            log = conversation.project.chat_logs.of(new_run_id())
            work = conversation.start(log, runs + 1, message, here=here)
        else:
            if log.busy and not here:
                await chat._follower(log).until_free()
            work = conversation.add(log, message, here=here)
        follower = chat._follower(log, details=details)
        if isinstance(taken := await follower.deliver(work, message.key), Stop):
            return _refused(chat, log, taken, details)
        if taken and message.is_same(taken.message or log.state.started):
            return Taken(message_id(log.run, taken.number, "assistant"), follower.events(taken.number, taken.number))


async def take_answers(chat: Chat, answers: Sequence[Confirmation], *, details: bool = False) -> Events:
    """Returns the events that follow once the answers are on record. The same answers again give the same events."""
    conversation, kernel = chat._conversation, chat._kernel
    log, _ = await conversation.find()
    if log is None:
        raise NotFound("this conversation has no messages, and so nothing to confirm")
    follower, first = chat._follower(log, details=details), len(log.replies) + (not log.busy)
    if not (new := [answer for answer in answers if not log.has_answer(answer.approval, yes=answer.yes)]):
        numbers = [log.by_answer[answer.approval].number for answer in answers]
        return follower.events(min(numbers), max(numbers), repeat=True)
    if log.has_ended(conversation.idle_since):
        raise NotAllowed("this conversation has ended, so nothing in it can be confirmed")
    for approval, yes, edit, reason in new:
        edit = None if edit is None else admit(kernel, edit, "the edit").whole("the edit")
        try:
            await conversation.answer(log.run, to_text(approval), yes=yes, edit=edit, reason=to_text(reason))
        except NotAllowed:
            # The same answer may have come twice at once, as from a double click.
            await conversation.read_on(log)
            if not log.has_answer(approval, yes=yes):
                raise
    await follower.go_on()
    return follower.events(min(first, last := max(first, len(log.replies))), last)


async def awaits_actor(chat: Chat, approval: str) -> bool:
    """Whether this is one of the conversation's open confirmations."""
    log, _ = await chat._conversation.find()
    if log is None or log.has_ended(chat._conversation.idle_since):
        return False
    held = [*log.state.open_approvals, *(below for _, below in await chat._conversation.approvals_below(log))]
    return any(one.id == approval and deferral.awaits_actor(one) for one in held)


async def _result(events: Events) -> ChatResult:
    async with aclosing(events):
        async for event in events:
            if isinstance(event, EndEvent):
                return event.result
    raise NotAllowed("the conversation ended before there was a reply")


async def _only(event: ChatEvent) -> Events:
    yield event


def _message(log: ChatLog, role: Any, text: str, at: str, reply: int, **more: Any) -> ChatMessage:
    id = message_id(log.run, reply, role)
    plain = ChatMessage(id=id, role=role, text=text, at=at, reply=reply, attachments=[], events=[], status=None)
    return replace(plain, **more)


def _refused(chat: Chat, log: ChatLog, stop: Stop, details: bool) -> Taken:
    conversation = chat._conversation
    result = ChatResult(
        run=log.run if log.seq else "",
        name=conversation.agent.name,
        status=stop.status,
        reason=stop.reason,
        cause=stop.cause,
        output=None,
        approvals=[],
        cost_usd="0",
        tokens=Tokens(),
        actor=conversation.actor.id,
        tenant=conversation.actor.tenant,
        started=log.state.started.at if log.seq else "",
        verified=False,
        steps=0,
        history=[],
        parent=None,
        text="",
        reply=0,
        pending=[],
    )
    return Taken(None, _only(chat._follower(log, details=details).end(result)))
