"""Named tokens for the console and the API, and the sessions and sign-in links that stand for one.

Only digests are stored. Every secret is 256 random bits, so a fast hash is enough.
"""

import hashlib
import secrets
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Literal, cast, get_args

from checkrein.config.sign_in import Role as Role
from checkrein.core.actors import Actor
from checkrein.core.errors import InputError, NotAllowed, NotFound, hint
from checkrein.core.events import Issued, Revoked, Stopped
from checkrein.core.results import Printable
from checkrein.journal import db_locks, queries
from checkrein.journal.queries import ADMIN_FLOW
from checkrein.journal.token_rows import SELECT_PASSES, SELECT_TOKENS, TOKENS, PassRow, TokenRow, split
from checkrein.journal.transaction import Transaction, Writes
from checkrein.kernel.admin_runs import record_in_turn
from checkrein.kernel.kernel import Kernel
from checkrein.kernel.run import Run

ROLES: tuple[Role, ...] = get_args(Role)
"""Each may do all that those before it may."""
Pass = Literal["session", "link"]
LIFETIMES: dict[Pass, timedelta] = {"session": timedelta(days=7), "link": timedelta(hours=1)}
PREFIX = "ckr_"
_LOCK = db_locks.named("tokens")
"""Without it, a session opened during a revocation would pass to the next token of that name."""
_BY_DIGEST = f"{SELECT_TOKENS} WHERE digest = :digest"
_BY_PASS = f"{SELECT_PASSES} WHERE p.digest = :digest AND kind = :kind AND expires > :now"


@dataclass(frozen=True)
class Token(Printable):
    """A named access token for the console and the API."""

    name: str
    """The id of the actor whom it authenticates."""
    role: Role
    tenant: str | None
    added: str
    added_by: str
    secret: str | None = None
    """Only `token_add` returns it. It is not stored."""


async def add(kernel: Kernel, name: str, role: str, tenant: str | None, actor: Actor) -> Token:
    _require_no_tenant(actor)
    Actor(name, tenant)
    if role not in ROLES:
        raise NotFound(f'there is no role "{role}"; {hint(role, ROLES)}')
    secret = PREFIX + secrets.token_hex(32)

    def require_new(rows: list[Any], _: Writes) -> None:
        if rows:
            raise InputError(f'a token named "{name}" exists already; revoke it first, or choose another name')

    def issue(run: Run, tx: Transaction) -> str:
        tx.locks.append(_LOCK)
        tx.read("SELECT 1 FROM tokens WHERE name = :name", require_new, name=name)
        row = TokenRow(name, digest_of(secret), role, tenant, run.state.started.at, actor.id)
        TOKENS.record(tx, TOKENS.put(**row.signed(kernel.journal.keys)._asdict()))
        run.record(Issued(token=name, role=role, for_tenant=tenant, by=actor))
        return f"{name} has a token, as {role}."

    run = await record_in_turn(kernel, "token", actor, issue)
    return Token(name, role, tenant, run.state.started.at, actor.id, secret)


async def revoke(kernel: Kernel, name: str, actor: Actor) -> Run:
    _require_no_tenant(actor)

    def end(run: Run, tx: Transaction) -> str:
        _require_token(tx, name)
        TOKENS.record(tx, TOKENS.remove(name=name))
        tx.write("DELETE FROM passes WHERE token = :name", name=name)
        run.record(Revoked(token=name, by=actor))
        return f"The token of {name} is revoked, with its sessions."

    return await record_in_turn(kernel, "token", actor, end)


def listed(kernel: Kernel, actor: Actor | None) -> list[Token]:
    found = map(_token, _signed(kernel, kernel.journal.database.rows(f"{SELECT_TOKENS} ORDER BY name")))
    return [token for token in found if actor is None or actor.sees(token.tenant)]


def lacks_first_admin(kernel: Kernel, name: str) -> bool:
    """A program's token may be made before the console first starts. A name that once had one gets no other."""
    if not (found := listed(kernel, None)):
        return True
    if any(token.role == "admin" and token.tenant is None for token in found):
        return False
    journal = kernel.journal
    runs = queries.run_ids(journal.database, tenant=None, name="token", admin=True)
    events = (event for run in runs for event in journal.fold(journal.rows(run)).events)
    return not any(isinstance(event, Issued | Revoked) and event.token == name for event in events)


def holder(kernel: Kernel, secret: str) -> Token | None:
    """Read afresh each time, so that a revocation holds at once in every process."""
    rows = kernel.journal.database.rows(_BY_DIGEST, digest=digest_of(secret))
    return next(map(_token, _signed(kernel, rows)), None)


async def link(kernel: Kernel, name: str, actor: Actor) -> str:
    """The code of a sign-in link. Whoever has it can act as `name`, so its making is on record."""
    _require_no_tenant(actor)
    run, code = Run.start(kernel, "token", ADMIN_FLOW, actor), secrets.token_hex(32)

    def open_link(rows: list[Any], writes: Writes) -> None:
        if not (found := _signed(kernel, rows)):
            raise NotAllowed(f"the token of {name} was changed by hand; run checkrein audit rebuild")
        _open(kernel, writes, found[0], "link", code)

    async with run.transaction() as tx:
        _require_token(tx, name)
        tx.read(f"{SELECT_TOKENS} WHERE name = :name", open_link, name=name)
        run.record(Issued(token=name, link=True, by=actor))
        run.record(Stopped(status="done", reason=f"{name} has a sign-in link."))
    return code


async def sign_in(kernel: Kernel, secret: str) -> str | None:
    """A new session for a token, or for a link's code, which that uses up."""
    digest, session, found = digest_of(secret), secrets.token_hex(32), list[TokenRow]()

    def by_token(rows: list[Any], _: Writes) -> None:
        found[:] = _signed(kernel, rows)

    def admit(rows: list[Any], writes: Writes) -> None:
        if (token := found[0] if found else _behind(kernel, rows)) is None:
            raise NotFound("there is no such token or link")
        writes.write("DELETE FROM passes WHERE digest = :digest AND kind = 'link'", digest=digest)
        _open(kernel, writes, token, "session", session)

    with suppress(NotFound):
        async with kernel.transaction() as tx:
            tx.locks.append(_LOCK)
            tx.read(_BY_DIGEST, by_token, digest=digest)
            tx.read(_BY_PASS, admit, digest=digest, kind="link", now=kernel.clock.stamp())
        return session
    return None


def signed_in(kernel: Kernel, session: str) -> Token | None:
    rows = kernel.journal.database.rows(_BY_PASS, digest=digest_of(session), kind="session", now=kernel.clock.stamp())
    return None if (row := _behind(kernel, rows)) is None else _token(row)


async def sign_out(kernel: Kernel, session: str) -> None:
    async with kernel.transaction() as tx:
        tx.write("DELETE FROM passes WHERE digest = :digest", digest=digest_of(session))


def _open(kernel: Kernel, writes: Writes, token: TokenRow, kind: Pass, secret: str) -> None:
    row = PassRow(digest_of(secret), kind, token.name, kernel.clock.stamp(LIFETIMES[kind]))
    writes.write("DELETE FROM passes WHERE expires <= :now", now=kernel.clock.stamp())
    writes.insert("passes", row.signed(kernel.journal.keys, token))


def _require_no_tenant(actor: Actor) -> None:
    if actor.tenant is not None:
        raise NotAllowed("tokens apply across tenants, so an actor with a tenant cannot manage them")


def _require_token(tx: Transaction, name: str) -> None:
    def require(rows: list[Any], _: Writes) -> None:
        if name not in (known := [found for (found,) in rows]):
            raise NotFound(f"there is no token named {name[:80]!r}; {hint(name, known)}")

    tx.locks.append(_LOCK)
    tx.read("SELECT name FROM tokens", require)


def digest_of(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def _signed(kernel: Kernel, rows: list[Any]) -> list[TokenRow]:
    return [row for row in map(TokenRow._make, rows) if row.is_signed(kernel.journal.keys)]


def _behind(kernel: Kernel, passes: list[Any]) -> TokenRow | None:
    """The token that a session or a link stands for."""
    keys = kernel.journal.keys
    return next((row for row, one in map(split, passes) if row.is_signed(keys) and one.is_signed(keys, row)), None)


def _token(row: TokenRow) -> Token:
    return Token(row.name, cast(Role, row.role), row.tenant, row.added_at, row.added_by)
