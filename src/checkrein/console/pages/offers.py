"""Decides which answers a page offers for an approval."""

from typing import NamedTuple

from checkrein.console.access import Visitor
from checkrein.core.results import ApprovalDetail


class Offers(NamedTuple):
    """What one person may do with one approval."""

    approve: bool
    edit: bool
    reject: bool
    why_not: str
    """Why they may not approve."""


def offers(item: ApprovalDetail, visitor: Visitor) -> Offers:
    if not visitor.may("approver"):
        return Offers(False, False, False, f"Answering needs the role approver, and yours is {visitor.role}")
    all_fixed = bool(item.fixed) and set((item.schema or {}).get("properties", ())) <= set(item.fixed)
    return Offers(
        approve="approve" not in item.refusals,
        edit="edit" not in item.refusals and item.schema is not None and not all_fixed,
        reject="reject" not in item.refusals,
        why_not=item.refusals.get("approve", ""),
    )
