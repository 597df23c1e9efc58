"""A rule's reason, with the values that it quotes."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from checkrein.core.values import dumps

Path = tuple[str, ...]
LOOKUPS = "lookups"
LONGEST = 200
_QUOTE = re.compile(r"\{([a-z_]+(?:\.[\w-]+)+)\}")
_PLAIN = re.compile(r"[\w@+/-]+(?:[ .:][\w@+/-]+){0,5}")
"""Other text is put in quotes, so that a model's words cannot pass for the rule's."""


def quoted_paths(reason: str) -> list[Path]:
    return [tuple(path.split(".")) for path in _QUOTE.findall(reason)]


def is_withheld(path: Path, sends: Sequence[str] | None) -> bool:
    """Whether the value there is, or holds, something that no model may be told."""
    if path[0] != "input" or sends is None:
        return path[0] == LOOKUPS
    return not any(f"{'.'.join(path[1:])}.".startswith(f"{sent}.") for sent in sends)


def fill(reason: str, values: Mapping[str, Any], sends: Sequence[str] | None = None, *, public: bool) -> str:
    """Braces that name no value stay as they are."""

    def value_of(quote: re.Match[str]) -> str:
        path, value = tuple(quote[1].split(".")), values
        if public and is_withheld(path, sends):
            return "(withheld)"
        for step in path:
            if not isinstance(value, Mapping) or step not in value:
                return "(unknown)" if path[0] == LOOKUPS else quote[0]
            value = value[step]
        return _format(value)

    return _QUOTE.sub(value_of, reason)


def _format(value: Any) -> str:
    text = value if isinstance(value, str) and _PLAIN.fullmatch(value) else dumps(value)
    # Cut short, it could end inside a secret, which the scrub would then miss.
    if len(text) > LONGEST:
        return "(too long to quote)"
    return text.removesuffix(".0") if isinstance(value, float) else text
