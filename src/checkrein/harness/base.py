"""What the verbs share: the project, its kernel, and whoever advances its runs."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from checkrein.audit import records
from checkrein.config import TeamConfig
from checkrein.core.attachments import StoredAttachment
from checkrein.core.results import Result
from checkrein.files.attachments import AttachmentSource
from checkrein.flows.project import Project
from checkrein.kernel import starts, sweep
from checkrein.kernel.attachments import admit_attachments
from checkrein.kernel.run import Run
from checkrein.kernel.threads import blocking
from checkrein.worker import dispatch_for

if TYPE_CHECKING:
    from checkrein.flows.guard.framework.request import Frameworks
    from checkrein.flows.guard.functions import GuardedFunctions
    from checkrein.flows.manifest import ConfiguredFlow

SWEPT_AT_ONCE = 20
"""A verb that a person waits for drops the stale content of at most this many other runs."""


class HarnessBase:
    """What the parts of `Harness` share."""

    def __init__(self, project: Project, *, short_lived: bool = False) -> None:
        self.config = project.kernel.config
        self._project, self._kernel = project, project.kernel
        self._dispatch = dispatch_for(project, short_lived=short_lived)

    @cached_property
    def _functions(self) -> "GuardedFunctions":
        from checkrein.flows.guard.functions import GuardedFunctions

        return GuardedFunctions(self._project)

    @cached_property
    def _frameworks(self) -> "Frameworks":
        from checkrein.flows.guard.framework.request import Frameworks

        return Frameworks(self._project)

    async def close(self) -> None:
        """Release connections. The harness can still be used, and opens them again."""
        await self._dispatch.close()
        await self._kernel.close()

    def _admit(self, edit: object) -> Any:
        return None if edit is None else starts.admit(self._kernel, edit, "the edit").whole("the edit")

    async def _attach(self, flow: "ConfiguredFlow", given: Sequence[AttachmentSource]) -> list[StoredAttachment]:
        if given and isinstance(flow.config, TeamConfig):
            await admit_attachments(self._kernel, flow.config.models.heavy, given)
        return await admit_attachments(self._kernel, flow.config.model, given)

    async def _started(self, run: Run, repeat: bool, deps: Any, wait: bool) -> Result:
        return await records.load_result(
            self._kernel, await self._dispatch.started(run.state, deps, wait=wait), repeat=repeat
        )

    async def _sweep(self) -> None:
        await sweep.sweep(self._kernel, self._project.flow_of)

    close_sync = blocking(close)
