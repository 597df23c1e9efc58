"""The settings of the sandbox in which the workspace's commands run."""

from datetime import timedelta
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from checkrein.config.fields import Count, Duration, Names, Text, listed
from checkrein.config.section import Section
from checkrein.core.hosts import Host


class SandboxConfig(Section):
    """The sandbox in which the workspace's commands run."""

    time: Duration = timedelta(minutes=2)
    """How long one of an agent's commands may run. A gate has its own `timeout`."""
    memory_mb: Annotated[int, Field(strict=True, ge=16)] = 4096
    """The most memory that a command's processes may use together."""
    processes: Count = 256
    """The most processes that a command may have at once."""
    output_mb: Count = 16
    """The most that a command may print. The model gets the first and last 100,000 characters."""
    python: Text | None = None
    """The project's interpreter. By default that of `.venv` or `venv`, or else the one that runs Checkrein."""
    read: Names = []
    """More folders to read, such as `node_modules`, `~/.rustup` or the source of an editable package."""
    hosts: Annotated[list[Annotated[str, AfterValidator(lambda entry: str(Host.parse(entry)))]], listed] = []
    """The only hosts that commands may reach, such as `mirror.example`, `*.mirror.example` or `localhost:8080`."""
    env: dict[str, str] = {}
    """Environment variables for commands, which inherit none of yours."""
    run_without_a_sandbox: bool = False
    """Run commands with no sandbox, and so with all your own access to files and the network."""

    @model_validator(mode="after")
    def _hosts_need_a_sandbox(self) -> Self:
        if self.hosts and self.run_without_a_sandbox:
            raise ValueError("hosts cannot be enforced without a sandbox; remove either hosts or run_without_a_sandbox")
        return self
