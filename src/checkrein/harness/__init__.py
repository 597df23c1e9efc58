"""The public object. Its verbs are those of the command line, and each has a blocking twin."""

from pathlib import Path
from typing import Self

from checkrein.config import Config
from checkrein.core.clock import Clock
from checkrein.files.config import blame, find_config, read_config
from checkrein.flows.project import Project
from checkrein.harness.admin import AdminMethods
from checkrein.harness.base import HarnessBase
from checkrein.harness.control import ControlMethods
from checkrein.harness.read import ReadMethods
from checkrein.harness.start import StartMethods


class Harness(StartMethods, ControlMethods, ReadMethods, AdminMethods):
    """One project: its flows, its policy and its journal.

    A verb that changes anything needs an `actor`. One that only reads takes an `actor` to see as that
    actor does, and without one sees everything. `deps` is passed to any of your functions that a verb calls.
    """

    def __init__(self, config: Config, *, clock: Clock | None = None) -> None:
        super().__init__(Project(config, clock or Clock(), None))

    @classmethod
    def load(cls, path: str | Path | None = None, *, clock: Clock | None = None) -> Self:
        """From this file, or else the nearest `checkrein.toml` upward from the working directory."""
        config = read_config(file := find_config(path))
        with blame(file):
            return cls(config, clock=clock)


# The rest is for the command line, the console, the hosts and `checkrein.testing`. It is not public.


def project_of(harness: Harness) -> Project:
    """The one way behind the verbs."""
    return harness._project


def harness_of(project: Project) -> Harness:
    harness = Harness.__new__(Harness)
    HarnessBase.__init__(harness, project)
    return harness


def leave_to_workers(harness: Harness) -> None:
    """This process is about to end, so it must not take up a run that nobody waits for."""
    harness._dispatch.leaving = True
