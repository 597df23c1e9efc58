"""Reads back what each model call of a run was sent."""

from collections.abc import Container, Iterable, Iterator
from typing import Any, Literal

from typing_extensions import TypedDict

from checkrein.audit import records
from checkrein.audit.scripts import with_descendants
from checkrein.core.actors import Actor
from checkrein.core.attachments import Attachment
from checkrein.core.errors import InputError
from checkrein.core.prompts import Message, Prompt, ToolCall
from checkrein.core.state import State
from checkrein.journal.store import reading
from checkrein.kernel.kernel import Kernel
from checkrein.kernel.prompt_log import LoggedMessage, PromptLog
from checkrein.models.actions import as_actions


class SentMessage(TypedDict):
    """One message of a prompt. Thinking that went back with it is left out."""

    role: Literal["user", "model", "tool"]
    text: str
    calls: list[dict[str, str]]
    """The `id`, `tool` and `args` of each call that a `model` message proposed."""
    answers: str | None
    """The id of the call whose result a `tool` message holds."""
    attachments: list[str]
    """By name."""


class SentPrompt(TypedDict):
    """What one model call was sent."""

    run: str
    call: int
    """Its number in that run."""
    speaker: str
    """The flow, role, chair or gate that asked."""
    model: str
    max_output_tokens: int
    instructions: str
    tools: list[dict[str, Any]]
    """The `name`, `description` and `schema` of each."""
    messages: list[SentMessage]


class PromptChange(TypedDict):
    """A prompt, with what it shares with the same speaker's last one."""

    prompt: SentPrompt
    after: int | None
    """The number of that call."""
    same_instructions: bool
    same_tools: bool
    same_messages: int


def read_prompts(kernel: Kernel, actor: Actor | None, run: str) -> list[SentPrompt]:
    """The run's own calls, then those of the runs below it."""
    found: list[SentPrompt] = []
    for state in with_descendants(kernel, kernel.journal.fold(next(records.rows_of(kernel, actor, run)))):
        if state.asked and not any(asked.prompt for asked in state.asked.values()):
            raise InputError(
                f"run {state.run} has no prompts on record: release 0.1 or another framework made its calls"
            )
        with reading(state.run):
            found += prompts_of(state)
    return found


def prompts_of(state: State, calls: Container[int] | None = None) -> Iterator[SentPrompt]:
    """None of a pruned run. Prompts share their messages, so do not change one."""
    log, messages = PromptLog(state), list[SentMessage]()
    for asked, logged in () if state.pruned else log.follow():
        messages += (_sent(_message(one)) for one in log.messages[len(messages) :])
        if calls is not None and asked.call not in calls:
            continue
        prompt, sent = Prompt(logged.instructions, (), tools=logged.tools), [messages[n] for n in logged.numbers]
        if logged.as_actions:
            prompt.messages = [_message(log.messages[number]) for number in logged.numbers]
            prompt.schema = {} if logged.has_contract else None
            prompt = as_actions(prompt)
            sent = list(map(_sent, prompt.messages))
        yield SentPrompt(
            run=state.run,
            call=asked.call,
            speaker=asked.speaker or state.name,
            model=asked.model,
            max_output_tokens=asked.max_output_tokens,
            instructions=prompt.instructions,
            tools=[{"name": one.name, "description": one.description, "schema": one.schema} for one in prompt.tools],
            messages=sent,
        )


def changes(sent: Iterable[SentPrompt]) -> Iterator[PromptChange]:
    """So that a reader is shown each part once."""
    lasts: dict[tuple[str, str], SentPrompt] = {}
    for prompt in sent:
        key = prompt["run"], prompt["speaker"]
        last, lasts[key] = lasts.get(key), prompt
        pairs = list(zip(prompt["messages"], last["messages"] if last else (), strict=False))
        yield PromptChange(
            prompt=prompt,
            after=last["call"] if last else None,
            same_instructions=last is not None and last["instructions"] == prompt["instructions"],
            same_tools=last is not None and last["tools"] == prompt["tools"],
            same_messages=next((n for n, (new, old) in enumerate(pairs) if new is not old and new != old), len(pairs)),
        )


def _message(logged: LoggedMessage) -> Message:
    answers = ToolCall(logged.answers[0], logged.answers[1], "") if logged.answers else None
    files = [Attachment(b"", name) for name in logged.files]
    return Message(logged.role, logged.text, logged.calls, answers, attachments=files)


def _sent(message: Message) -> SentMessage:
    return SentMessage(
        role=message.role,
        text=message.text,
        calls=[{"id": call.id, "tool": call.tool, "args": call.args} for call in message.calls],
        answers=message.answers.id if message.answers else None,
        attachments=[attachment.name for attachment in message.attachments],
    )
