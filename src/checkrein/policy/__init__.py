"""Rules in CEL, checked against the contracts at load, and the ruling that they give."""

from checkrein.policy.engine import Policy
from checkrein.policy.ruling import Fired, LookupType, Ruling, Target

__all__ = ["Fired", "LookupType", "Policy", "Ruling", "Target"]
