"""Mistakes and faults. An expected outcome, such as a rejection or a limit, is a value instead."""

import shlex
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from importlib.util import find_spec
from typing import Any


class CheckreinError(Exception):
    """The base class of every error that Checkrein raises."""


class ConfigError(CheckreinError):
    """The configuration, or something that it names, cannot be used."""


class InputError(CheckreinError):
    """A call or its input is wrong. Nothing was done for it."""

    def __init__(self, message: str, problems: Iterable[tuple[Sequence[str | int], str]] = ()) -> None:
        super().__init__(message)
        self.problems: list[dict[str, Any]] = [{"path": list(path), "message": said} for path, said in problems]
        """Where a value broke its contract: for each fault, the `path` to the field and a `message`."""


class NotFound(InputError):
    """There is no run, approval, flow, gate or token of that name, or this actor may not know of it."""


class NotAllowed(CheckreinError):
    """This actor may not do this, or not any more. Nothing was done."""


class StoreError(CheckreinError):
    """The journal cannot be read, written or trusted, so nothing may go ahead."""


class Conflict(CheckreinError):
    """Raise this from a function of your own to say that it changed nothing."""


def format_error(error: BaseException) -> str:
    """Our own errors say what they are. Any other needs its type."""
    return str(error) if isinstance(error, CheckreinError) else f"{type(error).__name__}: {error}"


def nearest(word: str, choices: Iterable[str]) -> str | None:
    """The choice that `word` was most likely meant to be."""
    by_folded = {choice.casefold(): choice for choice in choices}
    matches = get_close_matches(word.casefold(), by_folded, n=1)
    return by_folded[matches[0]] if matches else None


def hint(word: str, choices: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest right one, or else all of them."""
    known = sorted(choices)
    if match := nearest(word, known):
        return f'did you mean "{match}"?'
    return f"the choices are {', '.join(known)}" if known else "none is declared"


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import of an optional library into the command that installs it."""
    try:
        yield
    except ImportError as error:
        library, unloaded, _ = str(error).partition(": cannot open shared object file")
        if unloaded:
            package = " (on Debian: apt-get install libgomp1)" if library == "libgomp.so.1" else ""
            raise ConfigError(f'the "{extra}" extra needs the system library {library}; install it{package}') from error
        # This very Python, where pip and uv keep the installed Checkrein wherever it came from, and add the rest.
        python = shlex.quote(sys.executable)
        install = f"{python} -m pip install" if find_spec("pip") else f"uv pip install --python {python}"
        raise ConfigError(f'this needs the "{extra}" extra; run {install} "checkrein[{extra}]"') from error
