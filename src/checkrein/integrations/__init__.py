"""Checkrein around an agent of another framework: `pydantic_ai`, `langchain` or `openai_agents`.

Each module only translates. The rulings are made in `flows/guard/framework`.
"""

from checkrein.core.errors import CheckreinError

__all__ = ["RunStopped"]


class RunStopped(CheckreinError):
    """A guarded agent may not go on. A framework's run has no status to say so, and so this is raised through it."""

    def __init__(self, status: str, reason: str) -> None:
        super().__init__(status, reason)
        self.status = status
        """`limit` for a cap, `off` for the switch, or `unverified` for an answer that the gates did not pass."""
        self.reason = reason

    def __str__(self) -> str:
        return self.reason
