"""A person's yes to repeating a guarded call holds only for the attempt that they were asked about."""

import pytest

from checkrein import Config, Harness, tool

from support.projects import ANA, BO


class Death(BaseException):
    pass


async def test_a_yes_that_was_not_needed_does_not_cover_a_later_unknown_outcome(project):
    config, paid = Config(root=project.root, guard={"approval_wait": "0s"}), []
    first, second = Harness(config), Harness(config)

    @tool(floor="auto_approve")
    async def pay(order: int) -> str:
        paid.append(order)
        if len(paid) > 1:
            raise Death
        # To another process, a call that is under way is one of unknown outcome.
        await second.guard(pay, actor=ANA)(order)
        return "paid"

    assert await first.guard(pay, actor=ANA)(7) == "paid"
    [stale] = await first.approvals()
    await first.approve(stale.id, actor=BO)
    with pytest.raises(Death):
        await first.guard(pay, actor=ANA)(7)
    await second.guard(pay, actor=ANA)(7)
    assert (paid, len(await first.approvals())) == ([7, 7], 1)
