"""Who acts."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from checkrein.core.errors import InputError

REQUESTER = "the requester"
"""Stands among the groups that an approval needs, for the confirmation of the run's own actor. No group is so named."""
REVIEWER = "someone else"
"""Likewise, for the yes of anyone but that actor. A conversation needs it where no group is named."""
ACTOR_SCHEMA = {
    "type": "object",
    "properties": {
        "id": {"type": "string"},
        "tenant": {"type": ["string", "null"]},
        "groups": {"type": "array", "items": {"type": "string"}},
    },
    "required": ["id", "tenant", "groups"],
}


@dataclass(frozen=True, slots=True)
class Actor:
    """The person or program that acts. An actor with a tenant can see and change only that tenant's runs."""

    id: str
    tenant: str | None = None
    groups: Sequence[str] = ()
    """Groups beyond those that the configuration gives this id."""
    authenticated: bool = False
    """Whether your application verified this identity. If not, the record marks it as `asserted`."""
    issuer: str | None = None
    """The identity provider that authenticated the person, where one did."""

    def __post_init__(self) -> None:
        if isinstance(self.groups, str):
            raise InputError(f'groups is a list: write groups=["{self.groups}"]')
        object.__setattr__(self, "groups", tuple(self.groups))
        for name in (self.id, *self.groups, *(() if self.tenant is None else (self.tenant,))):
            if not (isinstance(name, str) and 0 < len(name) <= 256 and name.isprintable() and name == name.strip()):
                raise InputError(
                    f"{name!r:.80} cannot name an actor, a tenant or a group: "
                    "use 1 to 256 printable characters, with no space at either end"
                )

    def sees(self, tenant: str | None) -> bool:
        return self.tenant is None or self.tenant == tenant

    def is_same(self, other: "Actor") -> bool:
        return (self.id, self.tenant) == (other.id, other.tenant)

    def facts(self) -> dict[str, Any]:
        return {
            "actor": self.id,
            "tenant": self.tenant,
            "groups": list(self.groups),
            "identity": "authenticated" if self.authenticated else "asserted",
            **({"issuer": self.issuer} if self.issuer else {}),
        }

    def for_rules(self) -> dict[str, Any]:
        return {"id": self.id, "tenant": self.tenant, "groups": list(self.groups)}

    @classmethod
    def from_facts(cls, facts: dict[str, Any]) -> "Actor":
        return cls(
            facts["actor"], facts["tenant"], facts["groups"], facts["identity"] == "authenticated", facts.get("issuer")
        )


def groups_among(needs: Iterable[str]) -> list[str]:
    return [need for need in needs if need not in (REQUESTER, REVIEWER)]


def format_needs(needs: Sequence[str]) -> str:
    """Who has yet to say yes."""
    members = f"a member of {' and of '.join(groups)}" if (groups := groups_among(needs)) else ""
    members = members or "someone else's approval" * (REVIEWER in needs)
    return " and ".join(filter(None, ("the requester's confirmation" * (REQUESTER in needs), members)))


CHECKREIN = Actor("checkrein")
"""Who acts where no person did."""
