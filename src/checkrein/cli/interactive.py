"""Staying with a run in a terminal: showing it live, and asking on the spot about what it holds."""

import asyncio
import os
import shlex
import signal
import subprocess
import sys
import termios
from collections.abc import Awaitable

from checkrein.cli.cards import show_approval, show_result
from checkrein.cli.context import CommandContext, exit_of
from checkrein.cli.live import show_events
from checkrein.cli.screen import Screen
from checkrein.cli.team_cards import is_a_plan, is_a_question, plan_file, published
from checkrein.core.contracts import unreadable
from checkrein.core.errors import InputError, NotAllowed
from checkrein.core.events import Event
from checkrein.core.results import Approval, ApprovalDetail, Result
from checkrein.core.state import State
from checkrein.core.values import loads
from checkrein.files.documents import read_edit
from checkrein.kernel.progress import LISTENER, WATCHER

_PROPOSAL = {"approve": "[a]pprove", "edit": "[e]dit", "reject": "[r]eject", "later": "[l]ater"}
_PLAN = {"approve": "[a]pprove", "edit": "[e]dit", "back": "send [b]ack", "reject": "[r]eject", "later": "[l]ater"}
_QUESTION = {"write": "[w]rite an answer", "reject": "[r]eject", "later": "[l]ater"}
# No letter means yes in one question and no in the other.
_UNKNOWN = {"happened": "it [h]appened", "try": "[t]ry it again", "stop": "[s]top the run", "later": "[l]ater"}


async def attend(session: CommandContext, work: Awaitable[Result]) -> int:
    """Show the work, go on for as long as the person answers, and print the result."""
    aside, watched = Screen(False, session.config, sys.stderr), sys.stderr.isatty()

    def watch(state: State, events: list[Event]) -> None:
        session.resumable = session.resumable or state.run
        if watched:
            show_events(aside, state, events)

    WATCHER.set(watch)
    LISTENER.set(aside.progress)
    asked: set[str] = set()
    try:
        result = await work
        session.resumable = result.run
        # A question that cannot be seen would only hang.
        while watched and sys.stdin.isatty() and not session.screen.as_json and result.status == "waiting":
            fresh = [approval for approval in result.approvals if approval not in asked]
            asked.update(fresh)
            answered = [await _put(session, aside, approval) for approval in fresh]
            if not any(answered):
                break
            result = await session.harness.resume(result.run, actor=session.actor)
    finally:
        aside.progress("")
    if watched:
        aside.line()
    show_result(session.screen, published(session.screen, session.harness, result.to_json()))
    return exit_of(result.status)


async def _put(session: CommandContext, aside: Screen, id: str) -> bool:
    """Whether the approval has had an answer, here or from someone else in the meantime."""
    try:
        approval = await session.harness.approval(id, actor=session.actor)
    except (InputError, NotAllowed):
        return True
    aside.line()
    await asyncio.to_thread(show_approval, aside, session.harness, approval)
    choices = _choices(session, approval)
    while True:
        choice = ""
        try:
            typed = read_answer(f"{', '.join(choices.values())}? ").lower()
            if (choice := next((word for word in choices if typed in (word, word[0])), "")) == "later":
                return False
            if choice:
                await _answer(session, approval, choice)
                return True
        except EOFError:
            aside.line()
            return False
        except (InputError, NotAllowed) as refusal:
            aside.error(str(refusal))
            if choice not in ("edit", "back"):
                return False


def _choices(session: CommandContext, approval: ApprovalDetail) -> dict[str, str]:
    if approval.unknown_outcome:
        return _UNKNOWN
    return _PLAN if is_a_plan(session.harness, approval) else _QUESTION if is_a_question(approval) else _PROPOSAL


async def _answer(session: CommandContext, approval: ApprovalDetail, choice: str) -> None:
    harness, actor = session.harness, session.actor
    if choice in ("reject", "stop"):
        await harness.reject(approval.id, actor=actor, reason=read_answer("The reason, if any: "))
    elif choice == "back":
        await harness.reject(approval.id, actor=actor, reason=read_answer("What should change: "), revise=True)
    elif choice == "write":
        await harness.approve(approval.id, actor=actor, reason=read_answer("Your answer: "), version=approval.version)
    else:
        edit = None
        if choice == "edit":
            edit = _edit_plan(session, approval) if is_a_plan(harness, approval) else _edit()
        await harness.approve(
            approval.id, actor=actor, edit=edit, happened=choice == "happened", version=approval.version
        )


def _edit_plan(session: CommandContext, approval: Approval) -> object:
    """A plan is too long for one line. The file keeps a refused edit, so that it can be mended."""
    if (file := plan_file(session.screen, session.harness, approval)) is None:
        return _edit()
    if editor := os.environ.get("VISUAL") or os.environ.get("EDITOR"):
        # As git has it, the variable is a piece of a shell line.
        if code := subprocess.call(f"{editor} {shlex.quote(file)}", shell=True, stdout=sys.stderr):
            raise InputError(f"the editor exited with {code}, so nothing is approved")
    else:
        read_answer(f"Change {file}, then press Enter to approve it: ")
    if (edit := read_edit(file)) == approval.args:
        raise InputError("the plan is unchanged, so nothing is approved")
    return edit


def _edit() -> object:
    typed = read_answer("The whole new value, as JSON on one line: ")
    try:
        edit = loads(typed)
    except ValueError as error:
        raise InputError(f"the edit {unreadable(typed, error)}") from None
    if edit is None:
        raise InputError("an edit cannot be null")
    return edit


def read_answer(question: str) -> str:
    # What was typed before the question was shown is no answer to it.
    termios.tcflush(sys.stdin, termios.TCIFLUSH)
    # The loop's own handler only cancels the task, which a blocking read would never notice.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        print(question, end="", file=sys.stderr, flush=True)
        if not (line := sys.stdin.buffer.readline()):
            raise EOFError
        return line.decode(errors="replace").strip()
    finally:
        signal.signal(signal.SIGINT, handler)
