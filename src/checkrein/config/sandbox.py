"""The settings of the sandbox in which the workspace's commands run."""

from datetime import timedelta
from typing import Annotated

from pydantic import Field

from checkrein.config.fields import Count, Duration, Names, Text
from checkrein.config.section import Section


class SandboxConfig(Section):
    """The sandbox in which the workspace's commands run."""

    time: Duration = timedelta(minutes=2)
    """For one of an agent's commands. A gate has its own `timeout`."""
    memory_mb: Annotated[int, Field(strict=True, ge=16)] = 4096
    """For all the processes of a command together."""
    processes: Count = 256
    """At one time."""
    output_mb: Count = 16
    """What a command may print. The model gets 100,000 characters from each end."""
    python: Text | None = None
    """The project's interpreter. By default that of `.venv` or `venv`, or else the one that runs Checkrein."""
    read: Names = []
    """More folders to read, such as `node_modules`, `~/.rustup` or the source of an editable package."""
    env: dict[str, str] = {}
    """Variables for commands, which otherwise get none of yours."""
    run_without_a_sandbox: bool = False
    """Run commands as they are, with all your own access to files and the network."""
