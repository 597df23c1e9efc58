"""Holds a conversation in the terminal: reads lines, prints replies as they come, and asks about confirmations."""

import asyncio
import os
import shlex
import signal
import sys
import termios
import threading
from collections.abc import AsyncIterator
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path
from typing import Any

from checkrein.cli.context import GO, CommandContext, exit_of
from checkrein.cli.screen import safe
from checkrein.core.chat import ApprovalEvent, CallEvent, ChatEvent, ChatResult, EndEvent, ResultEvent, TextEvent
from checkrein.core.errors import InputError, NotAllowed
from checkrein.harness.chat import Chat

_ANSWERS = {"/yes": True, "/no": False}


class ChatSession:
    """One sitting at a conversation. Only `/yes` confirms, so that no word of a message can."""

    def __init__(self, context: CommandContext, name: str, chat: Chat, *, details: bool) -> None:
        self._context, self._screen, self._name, self._chat = context, context.screen, name, chat
        self._details, self._interactive = details, sys.stdin.isatty() and not context.screen.as_json
        self._files: list[Path] = []
        self._last: ChatResult | None = None
        self._part: str | None = None

    async def run(self) -> int:
        """Until the input ends. The exit code is that of the last reply."""
        await self._recap()
        line = self._next_line()
        while True:
            if self._interactive:
                print("> ", end="", file=sys.stderr, flush=True)
            try:
                if await self._outcome_before(line):
                    continue
                typed = await line
            except asyncio.CancelledError:
                if not self._interactive:
                    raise
                typed = None  # Ctrl-C at the prompt interrupts nothing.
            if typed is None or typed == "/quit":
                break
            try:
                await self._act_on(typed)
            except (InputError, NotAllowed) as refusal:
                if not self._interactive:
                    raise
                self._screen.error(str(refusal))
            line = self._next_line()
        if self._last and self._interactive:
            again = " ".join(
                [f"chat {self._name} --id {shlex.quote(self._chat.id)}", *map(shlex.quote, self._context.identity)]
            )
            self._screen.error(f"\nTo go on: {self._screen.command(again)}")
        return exit_of("waiting" if self._last.approvals else self._last.status) if self._last else GO

    async def _recap(self) -> None:
        if not (messages := await self._chat.messages()):
            return
        for message in () if self._screen.as_json else messages[:-1]:
            for line in message.text.splitlines():
                self._screen.line(f"> {line}" if message.role == "user" else f"  {line}", "dim")
        await self._show(self._chat.follow())

    def _next_line(self) -> "asyncio.Future[str | None]":
        """Read on a thread of its own, which the end of the process does not wait for."""
        # A thread that is still inside the shared buffer would abort the interpreter's exit.
        source = getattr(sys.stdin.buffer, "raw", sys.stdin.buffer)
        line: Future[str | None] = Future()
        line.set_running_or_notify_cancel()

        def read() -> None:
            typed = source.readline()
            line.set_result(typed.decode("utf-8-sig", errors="replace").strip() if typed else None)

        threading.Thread(target=read, daemon=True).start()
        return asyncio.wrap_future(line)

    async def _outcome_before(self, line: "asyncio.Future[str | None]") -> bool:
        """Show the reply that an approver's answer leads to, if it begins before the next line is typed."""
        if not (self._last and (self._last.approvals or self._last.waits)):
            return False
        events = self._chat.follow(self._last.reply)
        first = asyncio.ensure_future(anext(events, None))
        try:
            await asyncio.wait(set[asyncio.Future[Any]]((line, first)), return_when=asyncio.FIRST_COMPLETED)
            if not first.done() or (event := first.result()) is None:
                return False
        finally:
            first.cancel()
        if self._interactive:
            print(file=sys.stderr)
        self._print(event)
        await self._show(events)
        return True

    async def _act_on(self, typed: str) -> None:
        command, _, rest = typed.partition(" ")
        if command == "/attach":
            self._files.append(_path(rest))
        elif typed.lower() in _ANSWERS:
            if (card := self._confirmation) is None:
                raise InputError("nothing waits for your confirmation")
            await self._show(self._chat.stream_answer(card.approval, confirmed=_ANSWERS[typed.lower()]))
        elif typed:
            files, self._files = self._files, []
            await self._show(self._chat.stream(typed, attachments=files))

    @property
    def _confirmation(self) -> ApprovalEvent | None:
        return next((card for card in self._last.pending if card.confirm), None) if self._last else None

    async def _show(self, events: AsyncIterator[ChatEvent]) -> None:
        loop, stops = asyncio.get_running_loop(), list[asyncio.Task[object]]()
        before = signal.getsignal(signal.SIGINT)

        def restore() -> None:
            if loop.remove_signal_handler(signal.SIGINT):
                signal.signal(signal.SIGINT, before)

        def stop() -> None:
            """A second Ctrl-C ends the command, as when a tool hangs."""
            restore()
            stops.append(loop.create_task(self._chat.stop()))

        if self._interactive:
            loop.add_signal_handler(signal.SIGINT, stop)
        try:
            async for event in events:
                self._print(event)
            await asyncio.gather(*stops)
        finally:
            restore()
        if self._interactive and self._confirmation:
            # What was typed before the question was shown is no answer to it.
            termios.tcflush(sys.stdin, termios.TCIFLUSH)

    def _print(self, event: ChatEvent) -> None:
        screen = self._screen
        if isinstance(event, EndEvent) and event.result.reply:
            self._last = event.result
        if isinstance(event, ResultEvent) and not self._details:
            event = replace(event, value=None)
        if screen.as_json:
            return screen.json(event)
        if self._part and not (isinstance(event, TextEvent) and event.part == self._part and not event.withdrawn):
            screen.raw("\n")
            self._part = None
        match event:
            case TextEvent(withdrawn=True):
                screen.line("[That was withdrawn, and does not count.]", "note")
            case TextEvent():
                # The model's lines are indented, so that none can pass for a question of ours.
                lines = [safe(line.expandtabs(4)) for line in event.text.replace("\r", "").split("\n")]
                screen.raw("  " * (self._part is None) + "\n  ".join(lines))
                self._part = event.part
            case CallEvent():
                screen.line(f"{event.tool} {safe(event.args)}", "dim")
            case ResultEvent():
                screen.line(f"{event.tool}: {event.status} {safe(event.value)}".strip(), "dim")
            case ApprovalEvent(confirm=False):
                screen.line(
                    f"{event.tool} waits for someone else: {screen.command(f'approve {event.approval}')}", "waiting"
                )
            case EndEvent() if card := self._confirmation:
                screen.line(f"Confirm: {card.preview or f'{card.tool} {safe(card.args)}'}", "waiting")
                screen.line("Type /yes or /no. Any other message withdraws it.", "dim")
        if isinstance(event, EndEvent) and event.result.status != "done" and not event.result.pending:
            screen.line(f"{event.result.status}: {event.result.reason}", event.result.status)
        return None


def _path(typed: str) -> Path:
    """A file that is dragged into a terminal comes in quotes."""
    return Path(os.path.expanduser(typed.strip().strip("'\"")))
