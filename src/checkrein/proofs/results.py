"""What `policy prove` and `policy diff` report."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from checkrein.core.results import Printable

ClaimStatus = Literal["proved", "refuted", "unknown"]
ASSUMPTIONS = [
    "Inputs, answers, arguments and look-ups fit the JSON Schemas of their contracts.",
    "Numbers, calculated ones too, lie within 2^53 of zero, and times lie within 290 years of each other.",
    "No text holds a NUL character, and no value is too large or too deeply nested for a rule to read.",
    "A function gives the same result whenever it is given the same arguments.",
]


@dataclass(frozen=True, kw_only=True)
class Claim(Printable):
    """One statement about a policy, and whether it holds."""

    name: str
    """The id of an invariant or, in a diff, the flow, tool or setting."""
    status: ClaimStatus
    reason: str = ""
    case: dict[str, Any] | None = None
    """A counter-example for `policy test`, which the real evaluator has confirmed."""


@dataclass(frozen=True, kw_only=True)
class PolicyProof(Printable):
    """The result of `policy_prove` and of `policy_diff`."""

    status: ClaimStatus
    claims: list[Claim]
    never_fire: list[str]
    """Rules whose condition holds for no valid input."""
    never_matter: list[str]
    """Rules that can fire, but could each be removed without changing any ruling or approver."""
    assumptions: list[str]


def worst(claims: Iterable[Claim]) -> ClaimStatus:
    order: list[ClaimStatus] = ["proved", "unknown", "refuted"]
    return max((claim.status for claim in claims), key=order.index, default="proved")
