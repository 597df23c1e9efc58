"""The web console and the HTTP API."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from checkrein.core.errors import InputError, needs_extra

if TYPE_CHECKING:
    from fastapi import FastAPI

    from checkrein.console.access import Identify
    from checkrein.console.chat.app import IdentifyActor, StartFrom
    from checkrein.harness import Harness

LOOPBACK = ("localhost", "127.0.0.1", "::1")
RATE = "100000/1m"


def console_app(
    harness: "Harness",
    *,
    identify: "Identify | None" = None,
    deps: Any = None,
    hosts: Sequence[str] = LOOPBACK,
    rate: str = RATE,
) -> "FastAPI":
    """The pages and the API as an application, to serve or to mount under any prefix.

    `identify(request)` returns the `(Actor, role)` that the host has signed in, or None, and takes the place of the
    sign-in page. `hosts` are the names that it answers to. `deps` reaches every run that it starts or advances.
    `rate` limits the requests of each token.
    """
    with needs_extra("console"):
        from checkrein.console.app import build
    from checkrein.config.fields import parse_rate

    try:
        if not (limit := parse_rate(rate)).runs:
            raise ValueError("it must allow at least one request")
    except ValueError as error:
        raise InputError(f"rate: {error}") from None
    return build(harness, identify, deps, hosts, limit)


def chat_app(
    harness: "Harness",
    name: str,
    *,
    identify: "IdentifyActor",
    input: "StartFrom | None" = None,
    history: "StartFrom | None" = None,
    deps: Any = None,
    details: bool = False,
) -> "FastAPI":
    """One agent's chat routes and nothing else, to mount for your customers.

    `identify(request)` returns the Actor that the host has signed in, or None. `input` and `history` are functions of
    the request, that actor and the conversation's id. They and the rest are as for `Harness.chat`.
    """
    with needs_extra("console"):
        from checkrein.console.chat.app import build

    return build(harness, name, identify, input, history, deps, details)
