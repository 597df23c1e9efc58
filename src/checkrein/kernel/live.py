"""Showing a run while it moves: each commit, and the model's text as it is written."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from typing import Protocol

from checkrein.core.events import Event
from checkrein.core.prompts import ModelFault, Prompt
from checkrein.core.secrets import Secrets

_THINKING_TAGS = {"<think>": "</think>", "<thinking>": "</thinking>"}
_UNSHOWABLE = re.compile("[\ud800-\udfff]")


class Listener(Protocol):
    """Whoever follows one run in this process. It may be called from any thread."""

    abort: Callable[[], None] | None
    """Gives up the model call that is under way here."""

    def committed(self, events: Sequence[Event], until: int) -> None:
        """`events` are the run's from its first on, and those up to the number `until` are on record."""

    def wrote(self, call: int, text: str) -> None:
        """The model call with this number has written more. Nothing of it is on record yet."""


class TextFilter:
    """Passes a model's text on piece by piece, without its thinking and with its secrets scrubbed.

    An ending that could be the start of a secret is held back until the next piece shows what it is.
    """

    def __init__(self, secrets: Secrets, show: Callable[[str], None]) -> None:
        self._secrets, self._show = secrets, show
        self._held = ""
        self._begun = self._has_thought = False
        self._closing: str | None = None
        """The tag that will end the thinking that is being written."""

    def __call__(self, piece: str) -> None:
        self._held += piece
        if (self._begun or self._skip_thinking()) and (end := self._secrets.settled(self._held)):
            text, self._held = self._held[:end], self._held[end:]
            self._show(_UNSHOWABLE.sub("\ufffd", self._secrets.scrub(text)))

    def _skip_thinking(self) -> bool:
        """Whether the answer itself has begun."""
        start = self._held.lstrip()
        if not self._has_thought and (tag := next(filter(start.startswith, _THINKING_TAGS), None)):
            self._closing, self._has_thought = _THINKING_TAGS[tag], True
        if self._closing:
            _, closed, after = self._held.partition(self._closing)
            self._held, self._closing = (after, None) if closed else (self._held[-len(self._closing) :], self._closing)
        if not self._has_thought:
            self._begun = not any(tag.startswith(start) for tag in _THINKING_TAGS)
        elif not self._closing:
            self._held = self._held.lstrip()
            self._begun = bool(self._held)
        return self._begun


@asynccontextmanager
async def shown_to(
    listener: Listener | None, call: int, prompt: Prompt, secrets: Secrets, *, stream: bool
) -> AsyncIterator[None]:
    """Around a model call. If the listener gives it up, that is a fault which may have been billed."""
    if listener is None:
        yield
        return
    if stream:
        prompt.on_text = TextFilter(secrets, lambda text: listener.wrote(call, text))
    loop, deadline = asyncio.get_running_loop(), asyncio.timeout(None)

    def expire() -> None:
        if listener.abort is abort and not deadline.expired():
            deadline.reschedule(0)

    def abort() -> None:
        loop.call_soon_threadsafe(expire)

    try:
        async with deadline:
            listener.abort = abort
            yield
    except TimeoutError:
        if not deadline.expired():
            raise
        raise ModelFault("stopped", "a person stopped it", billed=True) from None
    finally:
        listener.abort = None
