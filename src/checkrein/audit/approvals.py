"""One open approval, with all that a person needs in order to answer it."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from checkrein.core.actors import Actor
from checkrein.core.errors import ConfigError, NotAllowed
from checkrein.core.results import ApprovalDetail
from checkrein.flows.results import DECISION, approval_of
from checkrein.gates.human import SignOff
from checkrein.journal.store import reading
from checkrein.kernel import approvals
from checkrein.kernel.authority import approved_by
from checkrein.kernel.flow import FlowOf
from checkrein.kernel.kernel import Kernel


class Picture(NamedTuple):
    name: str
    """The page and the size."""
    path: Path


def detail(kernel: Kernel, flow_of: FlowOf, approval: str, actor: Actor | None) -> ApprovalDetail:
    run, hold = approvals.find(kernel, approval, actor)
    if hold.status in ("open", "expired") and (end := hold.opened.facts["expires"] or "never") <= kernel.clock.stamp():
        raise NotAllowed(f"{hold.id} expired at {end}")
    approvals.require_open(run, hold)
    state, proposal, editable = run.state, run.state.proposal(hold.proposal), None
    editors = [answer.facts["actor"] for answer in hold.answers if answer.facts["edited"]]
    with reading(run.id):
        # What a flow left waiting is still shown after the flow is taken out of the configuration.
        with suppress(ConfigError):
            editable = None if hold.unknown_outcome else flow_of(state).editable(state, hold.proposal)
        return ApprovalDetail(
            **vars(approval_of(state, hold)),
            version=hold.version,
            schema=editable.contract.schema if editable else None,
            fixed=list(editable.fixed) if editable else [],
            fired=proposal.rulings[-1].content.get("fired", []),
            answer=state.answer(DECISION) if hold.proposal == DECISION else None,
            goal=state.started.content.get("goal"),
            approved_by=approved_by(proposal),
            edited_by=editors[-1] if editors else None,
        )


def album(kernel: Kernel, item: ApprovalDetail) -> list[Picture] | None:
    """The other gates' screenshots, or None unless this is a sign-off: any other `args` are a model's or a caller's."""
    if kernel.journal.event(item.run, 1).facts["flow"] != SignOff.kind:
        return None
    root, kept = Path(item.args.get("folder", kernel.config.root)), (kernel.folder / "screenshots").resolve()
    paths = [path for name in item.args["screenshots"] if (path := (root / name).resolve()).is_relative_to(kept)]
    # Below the gate's folder is one for the site's digest, and below that the site's own paths.
    return [Picture("/".join(path.relative_to(kept).parts[2:]).removesuffix(".png"), path) for path in paths]
