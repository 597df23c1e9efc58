"""A subclass of `Harness` that overrides verbs with the arguments of release 0.1 still serves the console."""

from checkrein import Harness

from support.consoles import serving
from support.shops import hold, ok, shop


class Logged(Harness):
    def __init__(self, config, *, clock=None):
        super().__init__(config, clock=clock)
        self.log = []

    async def decide(self, name, request, *, actor, deps=None, again=False, key=None, wait=True):
        self.log.append("decide")
        return await super().decide(name, request, actor=actor, deps=deps, again=again, key=key, wait=wait)

    async def check(self, *gates, actor, deps=None, again=False, keep_going=False, key=None):
        self.log.append("check")
        return await super().check(*gates, actor=actor, deps=deps, again=again, keep_going=keep_going, key=key)

    async def approve(
        self, approval, *, actor, edit=None, reason="", happened=False, version=None, resume=False, deps=None
    ):
        self.log.append("approve")
        return await super().approve(approval, actor=actor, reason=reason, version=version)

    async def reject(self, approval, *, actor, reason="", resume=False, deps=None):
        self.log.append("reject")
        return await super().reject(approval, actor=actor, reason=reason)

    async def audit_prune(self, *, actor, older_than=None, deps=None):
        self.log.append("prune")
        return await super().audit_prune(actor=actor, older_than=older_than)


def test_routes_and_pages_pass_no_newer_argument_unless_it_is_asked_for(project):
    harness = Logged.load(shop(project).config)
    with serving(harness, deps=[]) as console:
        admin = console.client("admin")
        for answer, status in (("approve", "done"), ("reject", "rejected")):
            assert ok(admin.post(f"/v1/approvals/{hold(admin, id=answer)}/{answer}"))["status"] == status
            held = hold(admin, id=f"{answer} on a page")
            version = ok(admin.get(f"/v1/approvals/{held}"))["version"]
            assert admin.post(f"/approvals/{held}", data={"answer": answer, "version": version}).status_code == 303
        ok(admin.post("/v1/check"))
        ok(admin.post("/v1/audit/prune", json={"older_than": "1d"}))
    assert harness.log == ["decide", "approve"] * 2 + ["decide", "reject"] * 2 + ["check", "prune"]
