"""The settings of the Temporal server that hands runs to workers."""

from datetime import timedelta
from typing import Self

from pydantic import Field, model_validator

from checkrein.config.fields import Count, Duration, Text
from checkrein.config.section import Section


class TlsConfig(Section):
    """The PEM files for a TLS connection. With none of them, the system's authorities are trusted."""

    ca: Text | None = None
    """A PEM file of the authorities to trust, in place of the system's."""
    certificate: Text | None = None
    """A PEM file with the client certificate, for a server that requires one."""
    key: Text | None = None
    """A PEM file with that certificate's key."""
    server_name: Text | None = None
    """The name in the server's certificate."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.certificate is None) != (self.key is None):
            raise ValueError("needs both certificate and key, or neither")
        return self


class TemporalConfig(Section):
    """How to reach the Temporal server that hands runs to workers."""

    address: Text | None = None
    """`host:port`. The variable `CHECKREIN_TEMPORAL` takes its place."""
    namespace: Text = "default"
    """The Temporal namespace, which must already exist."""
    task_queue: Text | None = None
    """By default a name derived from the journal. A copy of the journal derives the same name, so set one for it."""
    tls: bool | TlsConfig | None = None
    """How to connect over TLS. By default TLS is on only if `api_key` is set."""
    api_key: str | None = None
    """The name of the secret that holds the API key."""
    heartbeat: Duration = Field(default=timedelta(seconds=30))
    """How long a worker may be silent before its runs go to another; at least `1s`."""
    at_once: Count = 32
    """How many runs a worker works on at once. It also takes as many that can only run on its own machine."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.heartbeat < timedelta(seconds=1):
            raise ValueError("heartbeat must be at least 1s")
        return self
