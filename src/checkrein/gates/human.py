"""A gate that is a person's sign-off. It is an ordinary approval, bound to the digest of the files."""

import json
from contextlib import suppress
from hashlib import sha256

from checkrein.config import HumanGateConfig
from checkrein.core.errors import NotAllowed
from checkrein.core.findings import Finding, GateBroken, Outcome
from checkrein.core.values import to_text
from checkrein.files.globs import digests
from checkrein.gates.gate import Gate, GateContext, GateCost
from checkrein.journal import queries
from checkrein.kernel.approvals import cancel
from checkrein.kernel.run import Run
from checkrein.kernel.standalone_approval import StandaloneApproval
from checkrein.kernel.threads import call_blocking

MOST_LISTED = 50


class SignOff(StandaloneApproval):
    """One approval serves every later check of the same files."""

    kind = "sign_off"
    verb = "Signed off"


class HumanGate(Gate[HumanGateConfig]):
    cost = GateCost.PERSON

    @property
    def sign_off(self) -> SignOff:
        return SignOff(self.name, self.config)

    async def check(self, scene: GateContext) -> Outcome:
        found = await call_blocking(lambda: digests(scene.root, scene.files(self.config.files)))
        if unreadable := [name for name, digest in found.items() if digest.startswith("unreadable")]:
            raise GateBroken(f"{unreadable[0]} is {found[unreadable[0]]}")
        # A sign-off answers one question for one set of approvers, so a change to those needs a new one too.
        digest = sha256(json.dumps([found, self.config.question, self.config.approvers]).encode()).hexdigest()
        kernel, actor = scene.run.kernel, scene.run.state.actor
        if scene.proving:
            # A proof must not put a defect in front of a person.
            signed = self.sign_off.approved(kernel, actor, digest)
            return Outcome([] if signed else [Finding("these files have no sign-off", check="waiting")])
        screenshots = [path for result in scene.results.values() for path in result.screenshots]
        shown = {"count": len(found), "files": list(map(to_text, found))[:MOST_LISTED], "screenshots": screenshots}
        if scene.evidence.diff is not None:
            shown["folder"] = str(scene.root)
        content = {"what": self.name, "args": {"digest": digest} | shown, "reason": self.config.question}
        asked = await self.sign_off.put(
            kernel, actor, digest, content, again=lambda earlier: scene.again and earlier.status == "rejected"
        )
        state = asked.state
        self._withdraw_others(scene, state.run, shown.get("folder"))
        reason = state.stopped.content.get("reason", state.status) if state.stopped else state.status
        if state.status == "done":
            return Outcome(note=reason)
        if holds := state.open_approvals:
            waiting = Finding(f"it waits for a sign-off: checkrein approve {holds[0].id}", check="waiting")
            return Outcome([waiting], screenshots=screenshots, approval=holds[0].id)
        return Outcome([Finding(reason, check=state.status)])

    def _withdraw_others(self, scene: GateContext, current: str, folder: object) -> None:
        """Nobody should be asked about files that have changed since. Another worktree's are other files."""
        kernel, actor = scene.run.kernel, scene.run.state.actor
        for other in list(
            queries.run_ids(kernel.journal.database, tenant=actor.tenant, name=self.name, status="waiting")
        ):
            started = Run.load(kernel, other).state.started
            whose = started.facts["flow"], started.facts["tenant"], started.content.get("args", {}).get("folder")
            if other != current and whose == (SignOff.kind, actor.tenant, folder):
                with suppress(NotAllowed):
                    cancel(kernel, other, actor, "the files have changed since.")
