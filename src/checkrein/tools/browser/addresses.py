"""An address in one spelling, so that what a rule reads is what the browser opens."""

import re
from collections.abc import Mapping, Sequence
from urllib.parse import quote, urljoin, urlsplit

from checkrein.config.browser import origin_of
from checkrein.config.tools import ToolError
from checkrein.core.secrets import MASK

_NEEDLESS_ESCAPE = re.compile(r"%(2[de]|3\d|[46][1-9a-f]|[57][0-9a]|5f|7e)", re.IGNORECASE)


def plain(url: str) -> str:
    """With no escape of a letter or a digit."""
    return _NEEDLESS_ESCAPE.sub(lambda match: chr(int(match[1], 16)), url)


def unmasked(url: str, secrets: Mapping[str, str]) -> str:
    """A user's name, such as admin, is often both a secret and a part of an address. Empty if it cannot be put back."""
    if not all(name in secrets for name in MASK.findall(url)):
        return ""
    return MASK.sub(lambda match: quote(secrets[match[1]], safe="@"), url)


def resolve(given: str, here: str, origins: Sequence[str]) -> str:
    """A relative address starts from `here`, or at first from the first origin."""
    try:
        whole = urljoin(here if origin_of(here) else origins[0], given.strip())
        origin, parts = origin_of(whole), urlsplit(whole)
    except ValueError:
        origin = None
    if origin is None or origin not in origins:
        raise ToolError(f"That address is not on an allowed origin. The browser can reach only {', '.join(origins)}.")
    steps: list[str] = []
    given_steps = plain(parts.path).replace("\\", "/").split("/")[1:]
    for step in given_steps:
        if step == "..":
            del steps[-1:]
        elif step != ".":
            steps.append(step)
    steps += [""] if given_steps[-1:] in (["."], [".."]) else []
    rest = "".join(f"{sign}{part}" for sign, part in (("?", parts.query), ("#", parts.fragment)) if part)
    return f"{origin}/{'/'.join(steps)}{plain(rest)}"
