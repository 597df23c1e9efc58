"""A stand-in for a model, for tests: a list of lines, or a function that gives one for each prompt."""

import asyncio
import inspect
import re
from collections.abc import Callable, Iterable
from itertools import product
from pathlib import Path
from typing import Any, get_args

from checkrein.core.contracts import Contract, format_problems
from checkrein.core.errors import ConfigError, InputError
from checkrein.core.money import Price, Tokens
from checkrein.core.prompts import Ending, ModelFault, Prompt, Reply, ToolCall
from checkrein.core.schemas import closed
from checkrein.core.values import dumps
from checkrein.files.documents import read_documents

Line = dict[str, Any]

_WORD = re.compile(r"\S+\s*|\s+")
_COUNT = {"type": "integer", "minimum": 0, "maximum": 10**9}
_CALL = closed({"tool": {"type": "string"}}, {"args": {"type": ["object", "string"]}})
_LINE = Contract(
    closed(
        {},
        {
            "text": {"type": ["string", "object", "array"]},
            "calls": {"type": "array", "items": _CALL},
            "for": {"type": "string"},
            "model": {"type": "string"},
            "stop": {"enum": list(get_args(Ending))},
            "fault": {"enum": ["unavailable", "denied", "failed"]},
            "tokens": closed({}, dict.fromkeys(Tokens._fields, _COUNT)),
            "wait": {"type": "number", "minimum": 0},
            "pace": {"type": "number", "minimum": 0},
        },
    )
)


def check_line(line: object) -> Line:
    checked, problems = _LINE.check(line)
    if problems:
        raise ConfigError(format_problems(problems))
    return dict(checked) | ({"text": _as_text(checked["text"])} if "text" in checked else {})


class Script:
    """Prepared replies: a run's nth call gets line n.

    `for` keeps a line to a speaker or a `speaker/task`, and `model` to a model.
    """

    def __init__(self, lines: Iterable[Line]) -> None:
        self._lines: dict[tuple[str | None, str | None], list[Line]] = {}
        for line in lines:
            self._lines.setdefault((line.get("for"), line.get("model")), []).append(line)

    def __call__(self, prompt: Prompt) -> Line:
        fitting = product((f"{prompt.speaker}/{prompt.task}", prompt.speaker, None), (prompt.model, None))
        lines = next(filter(None, map(self._lines.get, fitting)), [])
        if prompt.turn >= len(lines):
            raise ModelFault("failed", f"the script has no line for call {prompt.turn + 1}", billed=False)
        return lines[prompt.turn]


def read_script(root: Path, name: str) -> Script:
    lines = []
    for document in read_documents(root / name):
        where = document.where.replace(str(root / name), name)
        if document.error == "it is empty":
            break
        try:
            lines.append(check_line(document.require()))
        except (ConfigError, InputError) as error:
            raise ConfigError(f"{where}: {document.error or error}") from None
    return Script(lines)


class ScriptModel:
    """A model whose replies come from a script or a function."""

    def __init__(self, script: Callable[[Prompt], Any], max_output_tokens: int, price: Price) -> None:
        self._script = script
        self._max_output_tokens = max_output_tokens
        self.price = price

    async def prepare(self) -> None:
        pass

    async def close(self) -> None:
        pass

    async def send(self, prompt: Prompt) -> Reply:
        line = self._script(prompt)
        if not isinstance(self._script, Script):
            line = await line if inspect.isawaitable(line) else line
            line = {"text": line} if isinstance(line, str) else check_line(line)
        if "wait" in line:
            await asyncio.sleep(line["wait"])
        if "fault" in line:
            raise ModelFault(line["fault"], line.get("text", "a scripted fault"), billed=False)
        text = line.get("text", "")
        if prompt.on_text:
            for word in _WORD.findall(text):
                prompt.on_text(word)
                await asyncio.sleep(line.get("pace", 0))
        calls = tuple(
            ToolCall(f"call_{prompt.turn + 1}_{number}", call["tool"], _as_text(call.get("args", {})))
            for number, call in enumerate(line.get("calls", ()), 1)
        )
        written = len(text) + sum(len(call.args) for call in calls)
        guess = Tokens(prompt.size // 4, min(written // 4 + 1, self._max_output_tokens))
        tokens = Tokens(**{bucket: int(n) for bucket, n in line["tokens"].items()}) if "tokens" in line else guess
        return Reply(text, calls, line.get("stop", "finished"), tokens)


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else dumps(value)
