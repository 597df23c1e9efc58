"""Reads the entries of a list of allowed hosts, and matches a connection's host and port against them."""

import ipaddress
import re
from contextlib import suppress
from typing import NamedTuple

_ENTRY = re.compile(r"(?P<name>(?:\*\.)?[\w-]+(?:\.[\w-]+)*)\.?|\[(?P<address>[\da-f:.]+)\]")
_PORT = re.compile(r"(.*?)(?::([0-9]{1,5}))?", re.DOTALL)


class Host(NamedTuple):
    """A name or an address, in lower case. As an entry it may start with `*.`, and with no port it covers all."""

    name: str
    port: int | None = None

    @classmethod
    def parse(cls, text: str) -> "Host":
        """Raises ValueError."""
        split = _PORT.fullmatch(text.strip().lower())
        assert split is not None
        port = None if split[2] is None else int(split[2])
        if len(text) < 300 and (entry := _ENTRY.fullmatch(split[1])) and (port is None or 0 < port < 2**16):
            with suppress(ValueError):
                name = entry["name"] or str(ipaddress.IPv6Address(entry["address"]))
                return cls(name.encode("idna").decode(), port)
        raise ValueError(
            f'"{text[:80]}" is not a host; write it like "mirror.example", "*.mirror.example" or '
            '"mirror.example:8443", with no scheme or path'
        )

    def __str__(self) -> str:
        return (f"[{self.name}]" if ":" in self.name else self.name) + (f":{self.port}" if self.port else "")

    def covers(self, other: "Host") -> bool:
        named = other.name.endswith(self.name[1:]) if self.name.startswith("*.") else other.name == self.name
        return named and self.port in (None, other.port)
