"""Records what each model call is sent, as its difference from the same speaker's last call.

A message is stored once in a run, and by reference where an event already holds its text.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from checkrein.core.events import Acted, Answered, Asked, Event, Started, Told
from checkrein.core.prompts import Message, Prompt, ToolCall, ToolSchema
from checkrein.core.secrets import Secrets
from checkrein.core.state import State
from checkrein.core.values import dumps, to_text

_SHORTEST_REFERENCE = 40


class LoggedMessage(NamedTuple):
    """A message without its signed thinking, and with only the names of its files."""

    role: Any
    text: str
    calls: tuple[ToolCall, ...]
    answers: tuple[str, ...]
    """The id and the tool of the call whose result it is."""
    files: tuple[str, ...]

    @classmethod
    def of(cls, message: Message) -> "LoggedMessage":
        answers = (message.answers.id, message.answers.tool) if message.answers else ()
        files = (*(one.name for one in message.attachments), *["a screenshot"] * bool(message.image))
        return cls(message.role, message.text, tuple(message.calls), answers, files)


@dataclass(frozen=True, slots=True)
class LoggedPrompt:
    """One call's prompt."""

    instructions: str = ""
    tools: Sequence[ToolSchema] = ()
    numbers: Sequence[int] = ()
    """Its messages, as places in the log's `messages`."""
    as_actions: bool = False
    """Whether the tools were described in the instructions, for a model without native ones."""
    has_contract: bool = False


class PromptLog:
    """The prompts of one run. It follows the run's events, reading each of them once."""

    def __init__(self, state: State) -> None:
        self._state, self._seen = state, 0
        self.messages: list[LoggedMessage] = []
        self._numbers: dict[LoggedMessage, int] = {}
        self._known: dict[Message, int] = {}
        """By identity, so that an agent's step does not compare its whole history."""
        self._last: dict[str, tuple[int, LoggedPrompt]] = {}
        """For each speaker, the number of the event and its prompt."""

    @classmethod
    def of(cls, state: State) -> "PromptLog":
        log: PromptLog = state.derived.get(cls) or state.derived.setdefault(cls, cls(state))
        for _ in log.follow():
            pass
        return log

    def follow(self) -> Iterator[tuple[Asked, LoggedPrompt]]:
        for event in self._state.events[self._seen :]:
            self._seen += 1
            if isinstance(event, Asked) and event.prompt is not None:
                prompt = self._read(event.prompt, self._last.get(event.speaker, (0, LoggedPrompt()))[1])
                self._last[event.speaker] = event.seq, prompt
                yield event, prompt

    def difference(self, speaker: str, prompt: Prompt, secrets: Secrets, *, as_actions: bool) -> dict[str, Any]:
        """For the `prompt` of the call's event."""
        since, last = self._last.get(speaker, (0, LoggedPrompt()))
        numbers = list(map(self._known.get, prompt.messages))
        for place in range(numbers.index(None) if None in numbers else len(numbers), len(numbers)):
            numbers[place] = self._number(prompt.messages[place]) if numbers[place] is None else numbers[place]
        kept = len(last.numbers)
        if numbers[:kept] != last.numbers:
            pairs = enumerate(zip(numbers, last.numbers, strict=False))
            kept = next((place for place, (new, old) in pairs if new != old), min(kept, len(numbers)))
        recent = self._state.events[since:]
        texts = {text: event.seq for event in recent if len(text := _text(event)) >= _SHORTEST_REFERENCE}
        calls = {_calls(event): event.seq for event in recent if isinstance(event, Answered)}
        added = [
            _stored(LoggedMessage.of(message), texts, calls, secrets) if number is None else number
            for number, message in zip(numbers[kept:], prompt.messages[kept:], strict=True)
        ]
        stored: dict[str, Any] = {"kept": kept, "added": added}
        if prompt.instructions != last.instructions:
            stored["instructions"] = prompt.instructions
        if tuple(prompt.tools) != last.tools:
            stored["tools"] = [[tool.name, tool.description, tool.schema] for tool in prompt.tools]
        return stored | ({"actions": {"contract": prompt.schema is not None}} if as_actions and prompt.tools else {})

    def _number(self, message: Message) -> int | None:
        if (number := self._numbers.get(LoggedMessage.of(message))) is not None:
            self._known[message] = number
        return number

    def _read(self, stored: dict[str, Any], last: LoggedPrompt) -> LoggedPrompt:
        added = (one if isinstance(one, int) else self._add(one) for one in stored["added"])
        return LoggedPrompt(
            instructions=stored.get("instructions", last.instructions),
            tools=tuple(ToolSchema(*tool) for tool in stored["tools"]) if "tools" in stored else last.tools,
            numbers=[*last.numbers[: stored["kept"]], *added],
            as_actions="actions" in stored,
            has_contract=stored.get("actions", {}).get("contract", False),
        )

    def _add(self, stored: dict[str, Any]) -> int:
        events, text, calls = self._state.events, stored.get("text", ""), stored.get("calls", ())
        message = LoggedMessage(
            stored["role"],
            _text(events[text - 1]) if isinstance(text, int) else text,
            _calls(events[calls - 1]) if isinstance(calls, int) else tuple(ToolCall(*call) for call in calls),
            tuple(stored.get("answers", ())),
            tuple(stored.get("files", ())),
        )
        if message not in self._numbers:
            self._numbers[message] = len(self.messages)
            self.messages.append(message)
        return self._numbers[message]


def _stored(
    message: LoggedMessage, texts: dict[str, int], calls: dict[tuple[ToolCall, ...], int], secrets: Secrets
) -> dict[str, Any]:
    """A number in the place of its text or its calls is that of the event which has them."""
    written = [[call.id, call.tool, call.args] for call in message.calls]
    fields = {
        "role": message.role,
        "text": texts.get(message.text) or secrets.scrub(to_text(message.text)),
        "calls": written and (calls.get(message.calls) or written),
        "answers": list(message.answers),
        "files": list(message.files),
    }
    return {key: value for key, value in fields.items() if value}


def _text(event: Event) -> str:
    """The one text of an event that is often sent as it is. Stored prompts rely on this never changing."""
    value: Any = ""
    if isinstance(event, Started):
        value = event.goal or event.input
    elif isinstance(event, Told):
        value = event.text
    elif isinstance(event, Acted | Answered):
        value = event.value if event.has_value else event.content.get("text", "")
    return value if isinstance(value, str) else dumps(value)


def _calls(event: Event) -> tuple[ToolCall, ...]:
    return tuple(ToolCall(*call) for call in event.view(Answered).calls)
