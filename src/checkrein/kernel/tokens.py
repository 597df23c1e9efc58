"""Named tokens for the console and the API, and the sessions and sign-in links that stand for one.

Only digests are stored. Every secret is 256 random bits, so a fast hash is enough.
"""

import hashlib
import secrets
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Literal, get_args

from checkrein.core.actors import Actor
from checkrein.core.errors import InputError, NotAllowed, NotFound, hint
from checkrein.core.results import Printable
from checkrein.journal import db_locks, queries
from checkrein.journal.database import Transaction
from checkrein.journal.queries import ADMIN_FLOW
from checkrein.kernel.kernel import Kernel
from checkrein.kernel.run import Run

Role = Literal["viewer", "requester", "approver", "admin"]
ROLES: tuple[Role, ...] = get_args(Role)
"""Each may do all that those before it may."""
Pass = Literal["session", "link"]
LIFETIMES: dict[Pass, timedelta] = {"session": timedelta(days=7), "link": timedelta(hours=1)}
PREFIX = "ckr_"
_LATCH = "tokens"
"""Without it, a session opened during a revocation would pass to the next token of that name."""
_SELECT = "SELECT name, role, tenant, added_at, added_by FROM tokens"


@dataclass(frozen=True)
class Token(Printable):
    name: str
    """The id of the actor whom it authenticates."""
    role: Role
    tenant: str | None
    added: str
    added_by: str
    secret: str | None = None
    """Only `token_add` returns it. It is not stored."""


def add(kernel: Kernel, name: str, role: str, tenant: str | None, actor: Actor) -> Token:
    _require_no_tenant(actor)
    Actor(name, tenant)
    if role not in ROLES:
        raise NotFound(f'there is no role "{role}"; {hint(role, ROLES)}')
    secret = PREFIX + secrets.token_hex(32)
    run = Run.start(kernel, "token", ADMIN_FLOW, actor, {})
    with run.transaction() as tx:
        row = {"name": name, "role": role, "tenant": tenant, "at": run.state.started.at, "by": actor.id}
        sql = "INSERT INTO tokens VALUES (:name, :digest, :role, :tenant, :at, :by) ON CONFLICT (name) DO NOTHING"
        if not tx.execute(sql, **row, digest=_digest(secret)):
            raise InputError(f'a token named "{name}" exists already; revoke it first, or choose another name')
        run.record_raw("issued", {"token": name, "role": role, "for_tenant": tenant, **actor.facts()})
        run.record_raw("stopped", {"status": "done"}, {"reason": f"{name} has a token, as {role}."})
    return Token(name, role, tenant, run.state.started.at, actor.id, secret)


def revoke(kernel: Kernel, name: str, actor: Actor) -> Run:
    _require_no_tenant(actor)
    run = Run.start(kernel, "token", ADMIN_FLOW, actor, {})
    with run.transaction() as tx:
        _require_token(tx, name)
        tx.execute("DELETE FROM tokens WHERE name = :name", name=name)
        tx.execute("DELETE FROM passes WHERE token = :name", name=name)
        run.record_raw("revoked", {"token": name, **actor.facts()})
        run.record_raw("stopped", {"status": "done"}, {"reason": f"The token of {name} is revoked, with its sessions."})
    return run


def listed(kernel: Kernel, actor: Actor | None) -> list[Token]:
    found = (Token(*row) for row in kernel.journal.database.rows(f"{_SELECT} ORDER BY name"))
    return [token for token in found if actor is None or actor.sees(token.tenant)]


def lacks_first_admin(kernel: Kernel, name: str) -> bool:
    """A program's token may be made before the console first starts. A name that once had one gets no other."""
    if not (found := listed(kernel, None)):
        return True
    if any(token.role == "admin" and token.tenant is None for token in found):
        return False
    journal = kernel.journal
    runs = queries.run_ids(journal.database, tenant=None, name="token", upkeep=True)
    return not any(event.facts.get("token") == name for run in runs for event in journal.fold(journal.rows(run)).events)


def holder(kernel: Kernel, secret: str) -> Token | None:
    """Read afresh each time, so that a revocation holds at once in every process."""
    return _one(kernel.journal.database.rows(f"{_SELECT} WHERE digest = :digest", digest=_digest(secret)))


def link(kernel: Kernel, name: str, actor: Actor) -> str:
    """The code of a sign-in link. Whoever has it can act as `name`, so its making is on record."""
    _require_no_tenant(actor)
    run = Run.start(kernel, "token", ADMIN_FLOW, actor, {})
    with run.transaction() as tx:
        _require_token(tx, name)
        run.record_raw("issued", {"token": name, "link": True, **actor.facts()})
        run.record_raw("stopped", {"status": "done"}, {"reason": f"{name} has a sign-in link."})
        return _open(kernel, tx, name, "link")


def sign_in(kernel: Kernel, secret: str) -> str | None:
    """A new session for a token, or for a link's code, which that uses up."""
    with kernel.journal.database.write() as tx:
        db_locks.named(tx, _LATCH)
        digest = _digest(secret)
        found = tx.rows("SELECT name FROM tokens WHERE digest = :digest", digest=digest) or tx.rows(
            "DELETE FROM passes WHERE digest = :digest AND kind = 'link' AND expires > :now RETURNING token",
            digest=digest,
            now=kernel.clock.stamp(),
        )
        return _open(kernel, tx, found[0][0], "session") if found else None


def signed_in(kernel: Kernel, session: str) -> Token | None:
    sql = f"""{_SELECT} WHERE name =
        (SELECT token FROM passes WHERE digest = :digest AND kind = 'session' AND expires > :now)"""
    return _one(kernel.journal.database.rows(sql, digest=_digest(session), now=kernel.clock.stamp()))


def sign_out(kernel: Kernel, session: str) -> None:
    with kernel.journal.database.write() as tx:
        tx.execute("DELETE FROM passes WHERE digest = :digest", digest=_digest(session))


def _open(kernel: Kernel, tx: Transaction, name: str, kind: Pass) -> str:
    secret = secrets.token_hex(32)
    tx.execute("DELETE FROM passes WHERE expires <= :now", now=kernel.clock.stamp())
    tx.execute(
        "INSERT INTO passes VALUES (:digest, :kind, :name, :expires)",
        digest=_digest(secret),
        kind=kind,
        name=name,
        expires=kernel.clock.stamp(LIFETIMES[kind]),
    )
    return secret


def _require_no_tenant(actor: Actor) -> None:
    if actor.tenant is not None:
        raise NotAllowed("a token's name and groups hold across tenants, so an actor with a tenant cannot manage one")


def _require_token(tx: Transaction, name: str) -> None:
    db_locks.named(tx, _LATCH)
    if name not in (known := [found for (found,) in tx.rows("SELECT name FROM tokens")]):
        raise NotFound(f"there is no token named {name[:80]!r}; {hint(name, known)}")


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def _one(rows: list[Any]) -> Token | None:
    return Token(*rows[0]) if rows else None
