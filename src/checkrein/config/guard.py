"""The settings of the guard around outside agents."""

from datetime import timedelta

from pydantic import Field

from checkrein.config.fields import Count, Duration, Names
from checkrein.config.flows import ApprovalConfig, Caps


class GuardLimits(Caps):
    """The guard's limits. Money is for an integration's model requests, and for the judges among the gates."""

    verify_attempts: Count = 3
    """How many tries the agent gets to pass the gates, before it may stop as `unverified`."""


class GuardConfig(ApprovalConfig):
    """What the guard around outside agents protects and verifies."""

    verify: Names = []
    """The gates that run when the agent wants to stop."""
    protect: Names = []
    """Files that the agent may not change without a person."""
    tools: Names = []
    """Names or globs of the tools that your rules refer to, other than a coding agent's shell and file tools."""
    unruled_tools: Names = []
    """Names or globs of tools that an integration lets through unchecked, such as a provider's `web_search`."""
    watch_only: bool = False
    """Record what the rules say, and block nothing."""
    snapshots: bool = True
    """Keep snapshots of the working tree, so that `undo` can put back the files that a coding agent changed."""
    keep_snapshots: Duration = timedelta(days=14)
    """How long snapshots are kept, and the files that an undo replaced."""
    approval_wait: Duration = timedelta(seconds=45)
    """How long a call to an MCP server or a guarded function blocks for an approval, before returning its id."""
    limits: GuardLimits = Field(default_factory=GuardLimits)
    """Limits for the guard, where a run is one session of the agent."""
