"""The walks before and after a command leave the event loop free, and finish whatever happens to the caller."""

import asyncio
from datetime import timedelta

from checkrein import Config
from checkrein.sandbox import Area, Sandbox


async def test_a_command_that_is_cancelled_again_and_again_is_still_undone_first(tmp_path):
    root = tmp_path.resolve()
    sandbox = Sandbox(Config(root=root), [root / ".checkrein"], Area(root, root), [])
    line = "mkdir -p a/.git; touch made; sleep 60"
    running = asyncio.create_task(sandbox.run(line, timedelta(minutes=1)))
    while not (root / "made").exists():
        assert not running.done()
        await asyncio.sleep(0.01)
    while running.cancel():
        await asyncio.sleep(0)
    assert running.cancelled()
    assert not (root / "a/.git").exists()
