"""Who advances a run: this process, or a worker that Temporal chooses."""

from checkrein.core.errors import needs_extra
from checkrein.flows.project import Project
from checkrein.worker.dispatcher import Dispatcher
from checkrein.worker.in_process import InProcessDispatcher


def dispatch_for(project: Project, *, short_lived: bool = False) -> Dispatcher:
    if project.kernel.temporal is None:
        return InProcessDispatcher(project, short_lived=short_lived)
    with needs_extra("temporal"):
        from checkrein.worker.temporal.client import TemporalDispatcher
    return TemporalDispatcher(project)
