"""A gate that is a person's sign-off. It is an ordinary approval, bound to the digest of the files."""

import json
from contextlib import suppress
from functools import partial
from hashlib import sha256
from typing import NotRequired

from typing_extensions import TypedDict

from checkrein.config import HumanGateConfig
from checkrein.core.errors import NotAllowed
from checkrein.core.findings import Finding, GateBroken, Outcome
from checkrein.core.values import to_text
from checkrein.files.globs import digests
from checkrein.gates.gate import Gate, GateContext, GateCost
from checkrein.journal import queries
from checkrein.kernel.approvals import cancel
from checkrein.kernel.run import Run
from checkrein.kernel.standalone_approval import ApprovalRequest, StandaloneApproval
from checkrein.kernel.threads import call_blocking

MOST_LISTED = 50


class SignedFiles(TypedDict):
    """What an approver is shown of the files. With `folder`, they are in a team's worktree."""

    digest: str
    count: int
    files: list[str]
    screenshots: list[str]
    folder: NotRequired[str]


class SignOff(StandaloneApproval):
    """A person's approval of a set of files. It serves every later check of the same files."""

    kind = "sign_off"
    verb = "Signed off"


class HumanGate(Gate[HumanGateConfig]):
    """Passes once a person has approved the files as they are now."""

    cost = GateCost.PERSON
    safe_on_agent_work = True

    @property
    def sign_off(self) -> SignOff:
        return SignOff(self.name, self.config)

    async def check(self, context: GateContext) -> Outcome:
        found = await call_blocking(lambda: digests(context.root, context.files(self.config.files)))
        if unreadable := [name for name, digest in found.items() if digest.startswith("unreadable")]:
            raise GateBroken(f"{unreadable[0]} is {found[unreadable[0]]}")
        # A sign-off answers one question for one set of approvers, so a change to those needs a new one too.
        digest = sha256(json.dumps([found, self.config.question, self.config.approvers]).encode()).hexdigest()
        kernel, actor = context.run.kernel, context.run.state.actor
        if context.proving:
            # A proof must not put a defect in front of a person.
            signed = await self.sign_off.approved(kernel, actor, digest)
            return Outcome([] if signed else [Finding("these files have no sign-off", check="waiting")])
        screenshots = [path for result in context.results.values() for path in result.screenshots]
        listed = list(map(to_text, found))[:MOST_LISTED]
        shown = SignedFiles(digest=digest, count=len(found), files=listed, screenshots=screenshots)
        if context.evidence.diff is not None:
            shown["folder"] = str(context.root)
        request = ApprovalRequest(
            what=self.name, args=shown, reason=self.config.question, chat=context.run.state.started.chat
        )
        asked = await self.sign_off.put(
            kernel, actor, digest, request, again=lambda earlier: context.again and earlier.status == "rejected"
        )
        state = asked.state
        await self._withdraw_others(context, state.run, shown.get("folder"))
        reason = state.stopped.reason if state.stopped and not state.pruned else state.status
        if state.status == "done":
            return Outcome(note=reason)
        if pending := state.open_approvals:
            waiting = Finding(f"it waits for a sign-off: checkrein approve {pending[0].id}", check="waiting")
            return Outcome([waiting], screenshots=screenshots, approval=pending[0].id)
        return Outcome([Finding(reason, check=state.status)])

    async def _withdraw_others(self, context: GateContext, current: str, folder: str | None) -> None:
        """Nobody should be asked about files that have changed since. Another worktree's are other files."""
        kernel, actor = context.run.kernel, context.run.state.actor
        waiting = partial(queries.run_ids, tenant=actor.tenant, name=self.name, status="waiting")
        for other in await kernel.query(lambda database: list(waiting(database))):
            started = (await Run.load(kernel, other)).state.started
            whose = started.flow, started.by.tenant, (started.view(ApprovalRequest).args or {}).get("folder")
            if other != current and whose == (SignOff.kind, actor.tenant, folder):
                with suppress(NotAllowed):
                    await cancel(kernel, other, actor, "the files have changed since.")
