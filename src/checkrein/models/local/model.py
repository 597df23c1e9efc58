"""The `local:` model."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from checkrein.config import ModelConfig
from checkrein.core.errors import ConfigError
from checkrein.core.forks import ProcessLock
from checkrein.core.money import Price, Tokens
from checkrein.core.prompts import ModelFault, Prompt, Reply
from checkrein.models.local.process import ModelProcess
from checkrein.models.local.streaming import stream_completion
from checkrein.models.local.weights import locate

DEFAULT_CONTEXT_TOKENS = 8192
MOST_CHARACTERS_A_TOKEN = 16
"""Far above any real text, so that a huge prompt is refused without the seconds that counting takes."""

_SAMPLING = ("temperature", "top_p", "top_k", "seed", "presence_penalty", "frequency_penalty")
_ROLES = {"user": "user", "model": "assistant"}
_STOPS: dict[str, Literal["finished", "cut_off"]] = {"stop": "finished", "length": "cut_off"}

# With no free white space, a small model cannot spend its answer on blank lines. `lenient` passes
# over a keyword that no grammar can hold, where otherwise the whole grammar would be dropped.
_GUIDANCE = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": ", "lenient": True}


def is_cached(config: ModelConfig, root: Path) -> bool:
    """Whether the model can start with no network. Raises ConfigError where `use` names none."""
    return os.path.isfile(locate(str(config.use), root).path)


class LocalModel:
    """A model that llama.cpp serves from a child process on this machine."""

    def __init__(self, name: str, config: ModelConfig, root: Path, price: Price) -> None:
        self.price = price
        self._name = name
        self._config = config
        self._root = root
        self._context = config.context_tokens or DEFAULT_CONTEXT_TOKENS
        self._lock = ProcessLock()
        self._server: ModelProcess | None = None

    async def prepare(self) -> None:
        await self._ready()

    async def send(self, prompt: Prompt) -> Reply:
        if prompt.tools or any(message.role == "tool" or message.calls for message in prompt.messages):
            raise ModelFault("failed", "a local model takes no native tools", billed=False)
        try:
            return await self._complete(await self._ready(), prompt)
        except ConfigError as error:
            raise ModelFault("failed", str(error), billed=False) from error
        except (OSError, json.JSONDecodeError) as error:
            raise ModelFault("unavailable", "the local model's process gave no reply", billed=True) from error

    async def close(self) -> None:
        """Nothing belongs to one event loop. The worker lasts as long as this object."""

    async def _ready(self) -> ModelProcess:
        try:
            with self._lock:
                if self._server is None or self._server.ended:
                    self._server = ModelProcess(locate(str(self._config.use), self._root), self._context)
                server = self._server
            await server.port()
        except (ConfigError, OSError) as error:
            raise ConfigError(f"models.{self._name}: {' '.join(str(error).split())}") from error
        return server

    async def _complete(self, server: ModelProcess, prompt: Prompt) -> Reply:
        turns = [("system", prompt.instructions)] if prompt.instructions else []
        turns += [(_ROLES[message.role], message.text) for message in prompt.messages]
        if (size := sum(len(text) for _, text in turns)) > self._context * MOST_CHARACTERS_A_TOKEN:
            raise self._too_long(f"{size} characters", self._context)
        request: dict[str, Any] = {
            "messages": [{"role": role, "content": await self._as_text(server, text)} for role, text in turns],
            "temperature": 0,
            **{key: value for key, value in self._config.settings.items() if key in _SAMPLING},
            "max_tokens": self._config.max_output_tokens,
        }
        if prompt.schema is not None:
            # `response_format` would build llama.cpp's own grammar, which ignores the bounds of a number.
            schema = json.dumps({**prompt.schema, "x-guidance": _GUIDANCE})
            request["grammar"] = f"%llguidance {{}}\nstart: %json {schema}"
        answer = await self._post(server, "/v1/chat/completions", request, prompt.on_text)
        choice, usage = answer["choices"][0], answer["usage"]
        cached = usage["prompt_tokens_details"]["cached_tokens"]
        return Reply(
            text=choice["message"]["content"] or "",
            stop=_STOPS.get(choice["finish_reason"], "unknown"),
            tokens=Tokens(usage["prompt_tokens"] - cached, usage["completion_tokens"], cache_read=cached),
        )

    async def _as_text(self, server: ModelProcess, text: str) -> str:
        """Break up whatever the tokenizer would read as a control token, such as the end of a turn."""
        while controls := [
            piece
            for piece in await self._control_only(server, text)
            if len(piece) > 1 and piece in text and await self._control_only(server, piece)
        ]:
            for piece in controls:
                text = text.replace(piece, f"{piece[0]}\N{ZERO WIDTH SPACE}{piece[1:]}")
        return text

    async def _control_only(self, server: ModelProcess, text: str) -> set[str]:
        """The pieces that appear only when control tokens are read: those, and some of their neighbours."""
        plain = await self._post(server, "/tokenize", {"content": text, "parse_special": False})
        read = await self._post(server, "/tokenize", {"content": text, "with_pieces": True})
        ordinary = set(plain["tokens"])
        pieces = (token["piece"] for token in read["tokens"] if token["id"] not in ordinary)
        return {piece for piece in pieces if isinstance(piece, str)}

    async def _post(
        self, server: ModelProcess, path: str, request: dict[str, Any], on_text: Callable[[str], None] | None = None
    ) -> Any:
        answer = await (stream_completion(server, path, request, on_text) if on_text else server.post(path, request))
        if (error := answer.get("error")) is None:
            return answer
        if error["type"] == "exceed_context_size_error":
            raise self._too_long(f"{error['n_prompt_tokens']} tokens", error["n_ctx"])
        raise ModelFault("failed", f"llama.cpp: {' '.join(error['message'].split())[:300]}", billed=True)

    def _too_long(self, size: str, window: int) -> ModelFault:
        return ModelFault(
            "failed",
            f"the prompt has {size} and the window holds {window} tokens; "
            f"shorten it, or raise models.{self._name}.context_tokens",
            billed=False,
            cause="context",
        )
