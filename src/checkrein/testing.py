"""For your tests: a scripted model, a clock that you move, and a harness in a temporary folder.

Only the model is a stand-in. The store, the signing, the policy and the grants are the real ones,
since a double for any of them would hide the very faults that a test should find.
"""

import asyncio
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from checkrein.config import Config
from checkrein.core.clock import Clock as RealClock
from checkrein.core.clock import parse_duration
from checkrein.core.errors import NotFound, hint
from checkrein.core.prompts import Message, Prompt, ToolCall, ToolSchema
from checkrein.core.values import dumps
from checkrein.files.config import blame, find_config, names_object, read_config
from checkrein.flows.project import Project
from checkrein.harness import Harness, harness_of
from checkrein.models.scripted import Script, check_line

__all__ = ["Clock", "Message", "Prompt", "ScriptedModel", "ToolCall", "ToolSchema", "temporary_harness"]


class ScriptedModel:
    """A stand-in for a model. A run's nth call gets line n, which is text or a dict as in a `scripted:` file."""

    def __init__(self, *lines: str | dict[str, Any]) -> None:
        self._script = Script({"text": line} if isinstance(line, str) else check_line(line) for line in lines)
        self.prompts: list[Prompt] = []
        """Everything that was sent, in order."""

    @classmethod
    def answering(cls, *answers: object) -> "ScriptedModel":
        """A model whose lines are these values, written as JSON."""
        return cls(*map(dumps, answers))

    def __call__(self, prompt: Prompt) -> dict[str, Any]:
        self.prompts.append(prompt)
        return self._script(prompt)


class Clock(RealClock):
    """A clock that stands still until it is moved. A wait, as before a retry, moves it and takes no time."""

    def __init__(self, now: datetime | None = None) -> None:
        self._now = (now or datetime.now(UTC)).astimezone(UTC)

    def now(self) -> datetime:
        return self._now

    def advance(self, duration: str | timedelta) -> None:
        self._now += parse_duration(duration)

    async def sleep(self, seconds: float) -> None:
        self._now += timedelta(seconds=seconds)
        await asyncio.sleep(0)


ModelFunction = Callable[[Prompt], Any]


@contextmanager
def temporary_harness(
    config: Config | str | Path | None = None,
    *,
    model: ModelFunction | Mapping[str, ModelFunction] | None = None,
    clock: Clock | None = None,
) -> Iterator[Harness]:
    """Your configuration with a journal of its own, which is deleted afterwards. `CHECKREIN_DB` is ignored.

    `model` replaces every model, or as a mapping those that it names. It is a ScriptedModel, or any
    function from a Prompt to a line. Prices and limits stay as they are configured.
    """
    file = None if isinstance(config, Config) else find_config(config)
    loaded = config if isinstance(config, Config) else _read(find_config(config))
    doubles = dict.fromkeys(loaded.models, model) if callable(model) else model or {}
    for name in doubles.keys() - loaded.models.keys():
        raise NotFound(f'there is no model named "{name}"; {hint(name, loaded.models)}')
    replaced = {name: loaded.models[name].model_copy(update={"use": double}) for name, double in doubles.items()}
    loaded = loaded.model_copy(update={"models": loaded.models | replaced})
    with tempfile.TemporaryDirectory(prefix="checkrein-") as folder:
        with blame(file or "configuration"):
            harness = harness_of(Project(loaded, clock or RealClock(), Path(folder)))
        try:
            yield harness
        finally:
            harness.close_sync()


def _read(path: Path) -> Config:
    return Harness.load(path).config if names_object(path) else read_config(path)
