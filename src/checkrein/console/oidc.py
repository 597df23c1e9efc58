"""Asks an OpenID Connect provider who a person is, and turns its claims into an actor and a role."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.starlette_client import OAuth
from joserfc.errors import JoseError

from checkrein.config import SignInConfig
from checkrein.core.actors import Actor
from checkrein.core.errors import InputError, NotAllowed
from checkrein.kernel.tokens import ROLES, Role

TIMEOUT_SECONDS = 10.0
Claims = Mapping[str, Any]


class ProviderError(Exception):
    """The provider could not be reached, or its answer did not pass a check."""


class Attempt(NamedTuple):
    """The random values that tie the provider's answer to the browser that asked for it."""

    state: str
    nonce: str
    code_verifier: str


class Provider:
    """The authorisation code flow with PKCE. The provider is first contacted when someone signs in."""

    def __init__(self, settings: SignInConfig, secrets: Mapping[str, str]) -> None:
        self.settings = settings
        self._client = OAuth().register(
            "provider",
            client_id=settings.client_id,
            client_secret=secrets[settings.client_secret] if settings.client_secret else None,
            server_metadata_url=f"{settings.issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={
                "scope": " ".join(dict.fromkeys(["openid", *settings.scopes])),
                "code_challenge_method": "S256",
                "timeout": TIMEOUT_SECONDS,
            },
        )

    async def begin(self, callback: str) -> tuple[str, Attempt]:
        """The address to send the browser to, and what the browser must bring back."""
        with _as_provider_error():
            made = await self._client.create_authorization_url(callback)
        return made["url"], Attempt(made["state"], made["nonce"], made["code_verifier"])

    async def claims(self, callback: str, code: str, attempt: Attempt) -> Claims:
        """Those of the checked ID token. Some providers keep the rest for their UserInfo endpoint."""
        settings = self.settings
        expected: dict[str, Any] = {
            "iss": {"essential": True, "value": settings.issuer},
            "aud": {"essential": True, "value": settings.client_id},
            "nonce": {"essential": True, "value": attempt.nonce},
        }
        with _as_provider_error():
            token = await self._client.fetch_access_token(callback, code=code, code_verifier=attempt.code_verifier)
            if (claims := await self._client.parse_id_token(token, attempt.nonce, expected)) is None:
                raise ProviderError("its answer has no ID token")
            wanted = (settings.name_claim, settings.groups_claim, settings.roles_claim, settings.tenant_claim)
            needed = [*filter(None, wanted), *["email_verified"] * (settings.name_claim == "email")]
            lacking = any(_claim(claims, name) is None for name in needed)
            if lacking and "userinfo_endpoint" in self._client.server_metadata:
                return {**claims, **await self._client.userinfo(token={**token, "userinfo": claims})}
        return dict(claims)


def identify(settings: SignInConfig, claims: Claims) -> tuple[Actor, Role]:
    """Raises NotAllowed, with words for the person, where the claims do not let them in."""
    name = _text(claims, settings.name_claim)
    if settings.name_claim == "email" and claims.get("email_verified") not in (True, "true"):
        raise NotAllowed(f"Your provider has not verified the address {name}, so it cannot be your name here.")
    held = _values(claims, settings.roles_claim or settings.groups_claim)
    if not (roles := [role for role in ROLES if held.intersection(settings.roles.get(role, ()))]):
        raise NotAllowed(f"{name} has no role in this console. Ask whoever runs it for access.")
    # An actor with no tenant sees every tenant, so a missing claim must not pass for that.
    tenant = _text(claims, settings.tenant_claim) if settings.tenant_claim else None
    theirs = _values(claims, settings.groups_claim)
    groups = sorted(group for group, sources in settings.groups.items() if theirs.intersection(sources))
    try:
        return Actor(name, tenant, groups, authenticated=True, issuer=settings.issuer), roles[-1]
    except InputError as error:
        raise NotAllowed(f"Your provider sent a name that cannot be used. {error}.") from None


def _claim(claims: Claims, name: str) -> Any:
    """A whole name wins over a path, since some providers name claims by a web address."""
    if name in claims:
        return claims[name]
    outer, _, rest = name.partition(".")
    return _claim(inner, rest) if isinstance(inner := claims.get(outer), dict) else None


def _text(claims: Claims, name: str) -> str:
    if type(value := _claim(claims, name)) not in (str, int) or value == "":
        raise NotAllowed(f'Your provider did not send one value for "{name}", which this console needs.')
    return str(value)


def _values(claims: Claims, name: str) -> set[str]:
    found = _claim(claims, name)
    return {value for value in (found if isinstance(found, list) else [found]) if isinstance(value, str)}


@contextmanager
def _as_provider_error() -> Iterator[None]:
    try:
        yield
    except (AuthlibBaseError, JoseError, httpx2.HTTPError, ValueError) as error:
        raise ProviderError(f"{type(error).__name__}: {error}") from None
