"""The settings of webhooks."""

from contextlib import suppress
from typing import Annotated, Literal, Self, get_args
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, model_validator

from checkrein.config.fields import Names, Text, listed
from checkrein.config.section import Section

Topic = Literal["approval.opened", "run.waiting", "run.ended"]


def web_address(url: str) -> str:
    """The message never quotes it, since it may be a secret."""
    with suppress(ValueError):
        parts = urlsplit(url)
        plain = url.isprintable() and " " not in url and "@" not in parts.netloc
        if plain and parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return url
    raise ValueError("must be an http:// or https:// address, with no spaces and no user name")


Address = Annotated[Text, AfterValidator(web_address)]


class WebhookConfig(Section):
    """An address that is told when a run waits or ends."""

    url: Address | None = None
    """Where messages are posted."""
    url_secret: str | None = None
    """In place of `url`: the secret that holds an address which is itself a credential, as Slack's is."""
    secret: str | None = None
    """The secret that signs messages: `whsec_`, then at least 24 bytes in base64. `slack` can go without."""
    format: Literal["standard", "slack"] = "standard"
    """The shape of a message."""
    events: Annotated[list[Topic], listed, Field(min_length=1)] = list(get_args(Topic))
    """The events that are sent."""
    flows: Names = []
    """Send events only for these flows and their child runs. By default for all flows, and for `check`."""
    console: Address | None = None
    """The console's address, so that a message can link to its page."""

    @property
    def secrets(self) -> list[str]:
        return [name for name in (self.url_secret, self.secret) if name is not None]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.url is None) == (self.url_secret is None):
            raise ValueError("needs either url or url_secret")
        if self.secret is None and self.format != "slack":
            raise ValueError("needs secret: the name, from [secrets], of the key that signs its messages")
        return self
