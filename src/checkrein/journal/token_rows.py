"""The rows of tokens, sessions and sign-in links. Each is signed, so one that was written by hand opens nothing."""

from typing import NamedTuple

from checkrein.journal.database import Database
from checkrein.journal.derived import Table
from checkrein.journal.keys import Keys
from checkrein.journal.transaction import Transaction

_TOKEN, _PASS = b"checkrein token ", b"checkrein pass "


class TokenRow(NamedTuple):
    """A token, of whose secret only the digest is kept."""

    name: str
    digest: str
    role: str
    tenant: str | None
    added_at: str
    added_by: str
    signature: str | None = None

    def signed(self, keys: Keys) -> "TokenRow":
        return self._replace(signature=keys.sign(_TOKEN, list(self[:-1])))

    def is_signed(self, keys: Keys) -> bool:
        return keys.has_signed(_TOKEN, list(self[:-1]), self.signature)


class PassRow(NamedTuple):
    """A session or a sign-in link. Its signature ties it to one token, and not to a later one of the same name."""

    digest: str
    kind: str
    token: str
    expires: str
    signature: str | None = None

    def signed(self, keys: Keys, token: TokenRow) -> "PassRow":
        return self._replace(signature=keys.sign(_PASS, [*self[:-1], token.digest]))

    def is_signed(self, keys: Keys, token: TokenRow) -> bool:
        return keys.has_signed(_PASS, [*self[:-1], token.digest], self.signature)


TOKENS = Table("tokens", TokenRow._fields[:1], TokenRow._fields[1:], in_baseline=True)
SELECT_TOKENS = f"SELECT {', '.join(TokenRow._fields)} FROM tokens"
SELECT_PASSES = f"""SELECT {", ".join(f"t.{name}" for name in TokenRow._fields)},
    {", ".join(f"p.{name}" for name in PassRow._fields)} FROM passes AS p JOIN tokens AS t ON t.name = p.token"""


def split(row: tuple[str, ...]) -> tuple[TokenRow, PassRow]:
    """A row of `SELECT_PASSES`."""
    return TokenRow._make(row[: len(TokenRow._fields)]), PassRow._make(row[len(TokenRow._fields) :])


def sign_all(tx: Transaction, database: Database, keys: Keys) -> None:
    """For the rows that the first format left."""
    for token in map(TokenRow._make, database.rows(SELECT_TOKENS)):
        sql = "UPDATE tokens SET signature = :signature WHERE name = :name AND signature IS NULL"
        tx.write(sql, name=token.name, signature=token.signed(keys).signature)
    for token, one in map(split, database.rows(SELECT_PASSES)):
        sql = "UPDATE passes SET signature = :signature WHERE digest = :digest AND signature IS NULL"
        tx.write(sql, digest=one.digest, signature=one.signed(keys, token).signature)
