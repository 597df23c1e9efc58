"""Carries the pydantic-ai agents that one tool call runs across a pause of that call.

The tool starts again from its top, and each of its agents is handed the messages that it had, up to the model's last
reply. The calls in that reply are then made again under the same ids, which the journal settles.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

from pydantic_ai.exceptions import ApprovalRequired
from pydantic_ai.messages import ModelMessage, ModelMessagesTypeAdapter, ModelResponse
from pydantic_core import to_json


@dataclass
class SubAgentRun:
    """One run of an agent inside a tool."""

    agent: str | None
    prompt: str
    """A digest of it."""
    messages: Sequence[ModelMessage] = ()
    paused: bool = False

    def follow(self, messages: Sequence[ModelMessage]) -> None:
        """Before each of its steps. One that ran beside the agent that paused must not outrun what was saved of it."""
        if self.paused:
            raise ApprovalRequired
        self.messages = messages

    def pause(self) -> dict[str, Any]:
        self.paused = True
        replied = max((n for n, one in enumerate(self.messages, 1) if isinstance(one, ModelResponse)), default=0)
        messages = ModelMessagesTypeAdapter.dump_python(list(self.messages[:replied]), mode="json")
        return {"agent": self.agent, "prompt": self.prompt, "messages": messages}


class SubAgents:
    """The runs within one try at a tool call, and those that are left from the try before."""

    def __init__(self, saved: Iterable[dict[str, Any]]) -> None:
        self._saved = list(saved)
        self._runs: list[SubAgentRun] = []
        self._paused = False

    def start(self, agent: str | None, prompt: Any) -> SubAgentRun:
        """A prompt can differ between tries, as when it tells the time. Such runs are matched in their order."""
        run = SubAgentRun(agent, sha256(to_json(prompt, bytes_mode="base64", fallback=str)).hexdigest())
        run.paused = self._paused
        same_agent = [one for one in self._saved if one["agent"] == agent]
        if saved := min(same_agent, key=lambda one: one["prompt"] != run.prompt, default=None):
            self._saved.remove(saved)
            run.messages = ModelMessagesTypeAdapter.validate_json(to_json(saved["messages"]))
        self._runs.append(run)
        return run

    def pause(self) -> list[dict[str, Any]]:
        """Stops them all, and returns what the next try needs."""
        self._paused = True
        return [*(run.pause() for run in self._runs), *self._saved]
