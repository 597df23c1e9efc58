"""The settings of sign-in to the console through an OpenID Connect provider."""

from collections.abc import Iterable
from datetime import timedelta
from typing import Annotated, Literal, get_args
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field

from checkrein.config.fields import Duration, Name, Names, Text
from checkrein.config.section import Section
from checkrein.config.webhooks import Address

Role = Literal["viewer", "requester", "approver", "admin"]


def _issuer(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme != "https" and parts.hostname not in ("localhost", "127.0.0.1", "::1"):
        raise ValueError("must start with https://, unless the provider is on this machine")
    if parts.query or parts.fragment or "/.well-known/" in parts.path:
        raise ValueError("must be the issuer alone, without /.well-known/openid-configuration or a query")
    return url


def _known_roles(roles: object) -> object:
    for role in roles if isinstance(roles, dict) else ():
        if role not in get_args(Role):
            raise ValueError(f'there is no role "{role}"; the roles are {", ".join(get_args(Role))}')
    return roles


def _session(length: timedelta) -> timedelta:
    if not timedelta(minutes=1) <= length <= timedelta(days=7):
        raise ValueError("must be between 1m and 7d")
    return length


class SignInConfig(Section):
    """An OpenID Connect provider, and the roles and groups that its claims give."""

    issuer: Annotated[Address, AfterValidator(_issuer)]
    """The provider's issuer address, exactly as it writes it."""
    client_id: Text
    """The console's id at the provider."""
    client_secret: str | None = None
    """The secret, from `[secrets]`, that the provider gave the console. Left out, the console is a public client."""
    label: Text = "your company account"
    """The provider's name on the button, after "Sign in with"."""
    scopes: Names = ["email", "profile"]
    """The OAuth scopes to request, besides `openid`."""
    name_claim: Text = "email"
    """The claim that becomes the person's name in the record. An `email` must be verified."""
    groups_claim: Text = "groups"
    """The claim that lists the person's groups at the provider. A dot reaches into an object."""
    roles_claim: Text | None = None
    """The claim that `roles` is matched with, where that is not `groups_claim`."""
    tenant_claim: Text | None = None
    """The claim that holds the tenant. Where it is set, a person without that claim is refused."""
    roles: Annotated[dict[Role, Names], BeforeValidator(_known_roles), Field(min_length=1)]
    """For each role, the claim values that grant it. A person gets their highest role, and without one is refused."""
    groups: dict[Name, Names] = {}
    """For each group in `[groups]`, the provider's groups whose members belong to it."""
    session: Annotated[Duration, AfterValidator(_session)] = timedelta(hours=8)
    """How long a sign-in lasts, and so how long a removed member keeps their role and groups."""


def provider_groups(settings: SignInConfig | None, groups: Iterable[str]) -> dict[str, list[str]]:
    """The provider's groups behind each of these that has any."""
    mapped = settings.groups if settings else {}
    return {group: sorted(set(mapped[group])) for group in groups if mapped.get(group)}
