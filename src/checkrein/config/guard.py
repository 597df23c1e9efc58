"""The settings of the guard around outside agents."""

from datetime import timedelta

from pydantic import Field

from checkrein.config.fields import Count, Duration, Names
from checkrein.config.flows import ApprovalConfig, Caps


class GuardLimits(Caps):
    """The guard's limits. Money is for an integration's model requests, and for the judges among the gates."""

    verify_attempts: Count = 3
    """How often the gates are run at one stop, before it is let through as `unverified`."""


class GuardConfig(ApprovalConfig):
    """What the guard around outside agents protects and verifies."""

    verify: Names = []
    """The gates that run when the agent wants to stop."""
    protect: Names = []
    """Files that the agent may not change without a person."""
    tools: Names = []
    """The host's other tools, guarded functions and an integration's tools, that rules name. A glob also serves."""
    unruled_tools: Names = []
    """Tools that an integration cannot rule on and lets through, such as a provider's `web_search`. A glob serves."""
    watch_only: bool = False
    """Record what the rules say, and block nothing."""
    snapshots: bool = True
    """Keep snapshots of the working tree, so that `undo` can put back the files that a coding agent changed."""
    keep_snapshots: Duration = timedelta(days=14)
    """How long snapshots are kept, and the files that an undo replaced."""
    approval_wait: Duration = timedelta(seconds=45)
    """How long a held call to an MCP server or a guarded function waits, before it returns the approval's id."""
    limits: GuardLimits = Field(default_factory=GuardLimits)
    """A run is one session."""
