"""The settings of the browser, and of the sign-ins that code makes in it."""

import re
from datetime import timedelta
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, model_validator

from checkrein.config.fields import Code, Count, Duration, Text, listed
from checkrein.config.section import Section

_USUAL_PORTS = {"http": 80, "https": 443}


def origin_of(url: str) -> str | None:
    """As a browser spells it: in lower case, and without the usual port. None for what is not a web address."""
    try:
        parts = urlsplit(url.strip())
        host, port = (parts.hostname or "").encode("idna").decode(), parts.port
    except ValueError:
        return None
    if parts.scheme not in _USUAL_PORTS or not host or set(parts.netloc) & set("\\*,; "):
        return None
    host = f"[{host}]" if ":" in host else host
    return f"{parts.scheme}://{host}" + ("" if port in (None, _USUAL_PORTS[parts.scheme]) else f":{port}")


def _origin(value: str) -> str:
    if (origin := origin_of(value)) is None or "@" in value:
        raise ValueError('must be an origin with no wildcard, such as "https://shop.example"')
    # Chromium reads these hosts as patterns, which would let more through than was written.
    if not re.fullmatch(r"https?://([\w-]+(\.[\w-]+)*\.?|\[[\da-f:.]+\])(:[1-9]\d*)?", origin):
        raise ValueError('must name one host, such as "https://shop.example"')
    if value.strip().partition("://")[2].partition("/")[2] or set(value) & set("?#"):
        raise ValueError(f'only a whole origin can be allowed; write "{origin}"')
    return origin


def _short(wait: timedelta) -> timedelta:
    if wait > timedelta(minutes=10):
        raise ValueError("must be at most 10m; an answer that comes later still counts")
    return wait


Origin = Annotated[str, AfterValidator(_origin)]


class LoginStep(Section):
    """One page of a sign-in form."""

    when: Text
    """A CSS selector that shows only on this page of the sign-in."""
    text: dict[str, str] = {}
    """For each field's selector, plain text to type, such as the user name `admin`. It is not masked."""
    fill: dict[str, str] = {}
    """For each field's selector, the name of a secret."""
    totp: dict[str, str] = {}
    """As `fill`, for a one-time code. The secret is a base32 seed or an `otpauth://totp` address."""
    submit: Text | None = None
    """What to click. Without it, Enter is pressed in the last field."""


class LoginConfig(LoginStep):
    """How code signs in to one site. `when` recognises the first page of the form."""

    origin: Origin
    """Where the form is. It must be in `origins`."""
    success: Text
    """A CSS selector that is visible on every signed-in page and on no other."""
    steps: list[LoginStep] = []
    """Further pages of the form. Each is filled in if it appears, and also shows that a sign-in is needed."""
    handler: Code | None = None
    """`async def sign_in(page)` is given Playwright's page, in place of `fill`."""
    attempts: Annotated[Count, Field(le=5)] = 2
    """How many failed sign-ins in a row are allowed before a person is asked."""

    @model_validator(mode="after")
    def _check_alternatives(self) -> Self:
        if self.handler and (self.text or self.fill or self.totp or self.submit or self.steps):
            raise ValueError("give a handler or a form, not both")
        if not all(step.text or step.fill or step.totp or step.submit for step in self.steps):
            raise ValueError("a step has nothing to do; give it fill, totp or submit")
        return self

    @property
    def by_code(self) -> bool:
        """Otherwise only a person can sign in."""
        return bool(self.handler or self.text or self.secrets or self.submit)

    @property
    def secrets(self) -> list[str]:
        return [name for step in (self, *self.steps) for name in (*step.fill.values(), *step.totp.values())]


class BrowserConfig(Section):
    """Where the tool `browser` may go, and how it signs in."""

    origins: Annotated[list[Origin], listed, Field(min_length=1)]
    """The only origins that the browser can reach, such as `https://shop.example`."""
    logins: list[LoginConfig] = []
    """How code signs in. `when` recognises the sign-in page, and the form there is the first step."""
    login_origins: Annotated[list[Origin], listed] = []
    """More origins that the window of `checkrein login` can reach, such as a CAPTCHA's provider."""
    sandbox: bool = False
    """Whether to use Chromium's own sandbox. It does not work as root or in most containers."""
    folder: Text | None = None
    """The folder that uploads come from and downloads go to. Without it, both are refused."""
    page_chars: Annotated[int, Field(strict=True, ge=500)] = 8000
    """How many characters of a page the model is sent at once."""
    timeout: Duration = timedelta(seconds=15)
    """How long to wait for a page to load, for a control to become ready, and for each step of a sign-in."""
    approval_wait: Annotated[Duration, AfterValidator(_short)] = timedelta(seconds=30)
    """How long the browser keeps a request open for its approval, before the run pauses. At most 10 minutes."""
    passwords_from_goal: bool = False
    """Whether the model may type a password from the goal into a form other than a sign-in."""

    @model_validator(mode="after")
    def _logins_in_origins(self) -> Self:
        for login in self.logins:
            if login.origin not in self.origins:
                raise ValueError(f"a login is for {login.origin}, which is not in origins; add it there")
        return self
