"""A conversation whose replies are written by a worker on another machine."""

import asyncio

from support.agents import effects
from support.chats import kinds, read, shop, shown
from support.projects import ANA, BO


async def test_every_event_arrives_and_each_text_comes_whole(cluster_of, project):
    cluster = cluster_of(shop(project))
    await asyncio.to_thread(cluster.workers, 1)
    chat = cluster.harness.chat("support", actor=ANA)

    held = await read(chat.stream("pay 80", key="m-1"))
    assert [event.type for event in held] == ["text", "call", "approval", "end"]
    assert (await chat.send("pay 80", key="m-1")).repeat
    confirmed = await chat.confirm(held[2].approval)
    assert (confirmed.status, confirmed.pending[0].confirm) == ("waiting", False)

    answers = await asyncio.gather(chat.send("a"), chat.send("b"))
    assert [result.output for result in answers] == ["You said: a", "You said: b"]

    later = asyncio.create_task(read(chat.follow(after=max(result.reply for result in answers))))
    await cluster.harness.approve(held[2].approval, actor=BO)
    assert (kinds(await later), shown(later.result())) == (["result", "text", "end"], ["That is done."])

    await chat.send("pay 20")
    assert kinds(await read(chat.stream("No, wait"))) == ["result", "text", "end"]
    assert effects(cluster.project) == [["pay_back", 7, 80]]
    assert len(await cluster.harness.audit_prune(actor=BO, person="ana")) == 1
    assert (await cluster.harness.audit_verify()).ok
    await cluster.harness.close()
