"""The one scrub that keeps declared secrets out of prompts, the journal and errors."""

import base64
import html
import json
import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote, quote_plus

from checkrein.core.dotenv import dotenv_advice
from checkrein.core.errors import ConfigError, hint

MASK = re.compile(r"\[secret:([\w-]+)\]")
SHORTEST_ENCODED = 6
"""A shorter secret is sought only as it stands: its encodings would match innocent text."""


class Secrets(Mapping[str, str]):
    """The declared secrets by name. One whose variable is empty is an error only when it is read."""

    def __init__(self, variables: Mapping[str, str], environ: Mapping[str, str], root: Path = Path()) -> None:
        self._variables, self._root = dict(variables), root
        self._values = {name: environ[key] for name, key in variables.items() if environ.get(key, "").strip()}
        self._masks: dict[str, str] = {}
        self._pattern: re.Pattern[str] | None = None
        self._in_order: list[str] = []
        self._shortest = self._longest = 0
        for name, value in self._values.items():
            self.hide(name, value)

    def __getitem__(self, name: str) -> str:
        if name not in self._variables:
            raise ConfigError(f'the secret "{name}" is not in [secrets]; {hint(name, self._variables)}')
        if name not in self._values:
            variable = self._variables[name]
            advice = dotenv_advice(variable, self._root) or f"set the variable {variable}"
            raise ConfigError(f'the secret "{name}" is empty; {advice}')
        return self._values[name]

    def __contains__(self, name: object) -> bool:
        return name in self._values

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return f"Secrets({', '.join(self._variables)})"

    @property
    def active(self) -> bool:
        """Whether there is anything to scrub."""
        return self._pattern is not None

    def found_in(self, text: str) -> Iterator[tuple[int, int, str]]:
        """Where the scrub would change this text, and to what."""
        if self._pattern and any(spelling in text for spelling in self._masks):
            for match in self._pattern.finditer(text):
                if self._masks[match[0]] != match[0]:
                    yield *match.span(), self._masks[match[0]]

    def settled(self, text: str) -> int:
        """How much of a text that is still being written can be scrubbed now, whatever follows."""
        if self._pattern is None:
            return len(text)
        end = len(text)
        for start in range(max(end - self._longest, 0), end):
            later = bisect_right(self._in_order, tail := text[start:])
            if later < len(self._in_order) and self._in_order[later].startswith(tail):
                end = start
                break
        return next((found.start() for found in self._pattern.finditer(text) if found.start() < end < found.end()), end)

    def hide(self, name: str, value: str) -> None:
        """Scrub this value from now on, without offering it to anyone."""
        if value.strip():
            masks = self._masks | dict.fromkeys(_spellings(value), f"[secret:{name}]")
            # A mask stands for itself, so that scrubbing twice changes nothing more.
            self._masks = masks | {mask: mask for mask in masks.values()}
            self._in_order = sorted(self._masks)
            self._shortest, self._longest = min(map(len, self._masks)), max(map(len, self._masks))
            self._pattern = re.compile("|".join(map(re.escape, sorted(self._masks, key=len, reverse=True))))

    def scrub(self, value: Any) -> Any:
        """A JSON value with each secret replaced by its name, in keys and numbers too."""
        if (pattern := self._pattern) is None:
            return value
        if isinstance(value, str):
            # Substring searches are several times quicker than the pattern, and most text is clean.
            if len(value) >= self._shortest and any(map(value.__contains__, self._masks)):
                return pattern.sub(lambda match: self._masks[match[0]], value)
            return value
        if isinstance(value, dict):
            return {self.scrub(key): self.scrub(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.scrub(item) for item in value]
        return self._masks.get(str(value), value) if type(value) is int else value


def holds_a_mask(text: str) -> bool:
    """Whether the scrub changed this text, or text that it was copied from."""
    return MASK.search(text) is not None


def _spellings(secret: str) -> set[str]:
    bare = secret.strip()
    found = {
        secret,
        bare,
        json.dumps(bare)[1:-1],
        json.dumps(bare, ensure_ascii=False)[1:-1],
        repr(bare)[1:-1],
    }
    raw = bare.encode(errors="surrogateescape")
    found |= {
        quote(raw),
        quote(raw, safe=""),
        quote_plus(raw),
        # As JavaScript writes a part of a URL, and as Go writes JSON.
        quote(raw, safe="!*'()"),
        re.sub("[<>&]", lambda match: f"\\u{ord(match[0]):04x}", json.dumps(bare, ensure_ascii=False)[1:-1]),
        html.escape(bare),
        html.escape(bare, quote=False),
    }
    found |= {re.sub("%..", lambda match: match[0].lower(), quote(raw, safe="")), bare.replace("/", "\\/")}
    if len(raw) >= SHORTEST_ENCODED:
        found |= {raw.hex(), raw.hex().upper(), repr(raw)[2:-1]}
        for encode in (base64.b64encode, base64.urlsafe_b64encode):
            found.add(encode(raw).decode())
            # Inside longer base64, as in Basic authentication, a secret has one of three alignments.
            for offset in range(3):
                found.add(encode(bytes(offset) + raw).decode()[-(-offset * 4 // 3) : (offset + len(raw)) * 4 // 3])
    return found
