"""Keeping the journal's password and signing key from child processes and from records."""

import os
import re
from collections.abc import Iterator
from urllib.parse import unquote

SHORTEST_ALONE = 12
"""A shorter password may be a word such as `postgres`, and scrubbing that would only damage text."""
_IN_FRONT = re.compile(r"(?<=://)(?P<user>[^:@/]*):(?P<password>[^@/]*)@")
_IN_QUERY = re.compile(r"(?<=[?&])(?:ssl)?password=(?P<password>[^&]*)&?")


def inheritable() -> dict[str, str]:
    """The URL stays, or a Checkrein among the children would quietly open another journal."""
    env = {name: value for name, value in os.environ.items() if name != "CHECKREIN_SIGNING_KEY"}
    if url := _server(os.environ.get("CHECKREIN_DB")):
        env["CHECKREIN_DB"] = _IN_FRONT.sub(r"\g<user>@", _IN_QUERY.sub("", url)).rstrip("?&")
        if not _IN_FRONT.search(_IN_QUERY.sub("", url)):
            env.pop("PGPASSWORD", None)
    return env


def database_passwords(database: str | None) -> Iterator[str]:
    """The texts to scrub, for a database's URL."""
    if not (url := _server(database)):
        return
    found = [*_IN_QUERY.finditer(url), *_IN_FRONT.finditer(_IN_QUERY.sub("", url))]
    for match in found:
        if len(match["password"]) >= SHORTEST_ALONE:
            yield from {match["password"], unquote(match["password"])}
        elif match["password"]:
            yield match[0].rstrip("&")
    if len(apart := os.environ.get("PGPASSWORD", "")) >= SHORTEST_ALONE:
        yield apart


def _server(database: str | None) -> str:
    url = (database or "").strip()
    return url if url.lower().startswith("postgres") else ""
