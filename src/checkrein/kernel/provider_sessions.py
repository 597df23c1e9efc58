"""The console sessions of people whom the identity provider has signed in.

A row is signed together with `[sign_in]`, so one that was written by hand, or under other settings, opens nothing.
"""

import json
import secrets
from typing import Any

from checkrein.config.sign_in import Role, SignInConfig
from checkrein.core.actors import Actor
from checkrein.kernel.kernel import Kernel
from checkrein.kernel.tokens import digest_of

PREFIX = "oidc_"
"""Tells these sessions from those that stand for a token."""
_PURPOSE = b"checkrein provider session "


async def start(kernel: Kernel, settings: SignInConfig, actor: Actor, role: Role) -> str:
    """Returns the secret for the cookie. Only its digest is stored."""
    session = PREFIX + secrets.token_hex(32)
    row = {
        "digest": digest_of(session),
        "person": json.dumps(actor.facts() | {"role": role}),
        "expires": kernel.clock.stamp(settings.session),
    }
    signature = await kernel.read(lambda: kernel.journal.keys.sign(_PURPOSE, _signed_part(settings, *row.values())))
    async with kernel.transaction() as tx:
        tx.write("DELETE FROM provider_sessions WHERE expires <= :now", now=kernel.clock.stamp())
        tx.write(
            "INSERT INTO provider_sessions (digest, person, expires, signature) "
            "VALUES (:digest, :person, :expires, :signature)",
            signature=signature,
            **row,
        )
    return session


def holder(kernel: Kernel, session: str) -> tuple[Actor, Role] | None:
    if (settings := kernel.config.sign_in) is None:
        return None
    sql = "SELECT digest, person, expires, signature FROM provider_sessions WHERE digest = :digest AND expires > :now"
    for digest, person, expires, signature in kernel.journal.database.rows(
        sql, digest=digest_of(session), now=kernel.clock.stamp()
    ):
        if kernel.journal.keys.has_signed(_PURPOSE, _signed_part(settings, digest, person, expires), signature):
            facts = json.loads(person)
            return Actor.from_facts(facts), facts["role"]
    return None


async def end(kernel: Kernel, session: str) -> None:
    async with kernel.transaction() as tx:
        tx.write("DELETE FROM provider_sessions WHERE digest = :digest", digest=digest_of(session))


def _signed_part(settings: SignInConfig, *row: str) -> list[Any]:
    return [*row, settings.model_dump(mode="json", exclude={"label"}, exclude_defaults=True)]
