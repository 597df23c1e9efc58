"""Messages, answers, stops and restarts in any order, and at once: nothing hangs, is lost or runs without its yes."""

import asyncio
import random
from collections import Counter
from contextlib import suppress
from itertools import count

import pytest

from checkrein import NotAllowed

from support.agents import effects
from support.chats import read, shop, shown
from support.projects import ANA, BO

STRICT = '''
plain = model

def model(prompt):
    """As a provider does, it refuses a call that is not followed by its one result."""
    owed = []
    for message in prompt.messages:
        assert (message.answers == owed.pop(0)) if owed else not message.answers, "a result is out of place"
        owed += message.calls
    assert not owed and prompt.messages[-1].role != "model"
    return plain(prompt)
'''


class Story:
    def __init__(self, project, seed):
        self.project, self.random, self.amounts = project, random.Random(seed), count(1)
        self.harnesses = [project.load(), project.load()]
        self.sent, self.yes = [], set()

    @property
    def harness(self):
        return self.random.choice(self.harnesses)

    @property
    def chat(self):
        return self.harness.chat("support", actor=ANA, id="c")

    async def say(self):
        number = next(self.amounts)
        options = [
            f"pay {number / 100}",
            f"pay {number + 50}",
            f"refund {number}",
            f"hi {number}",
            f"slowly 0.00{number}",
        ]
        self.sent.append(text := self.random.choice(options))
        events = await read(self.chat.stream(text))
        assert events[-1].result.status in ("done", "waiting", "cancelled"), events[-1].result
        assert "\n\n".join(shown(events)) == events[-1].result.text

    async def answer(self):
        if not (held := await self.harness.approvals()):
            return
        one, yes = self.random.choice(held), self.random.random() < 0.75
        with suppress(NotAllowed):
            if one.confirm:
                await (self.chat.confirm if yes else self.chat.decline)(one.id)
            else:
                await (self.harness.approve if yes else self.harness.reject)(
                    one.id, actor=BO, resume=self.random.random() < 0.5
                )
            self.yes |= {(one.args["amount"], "ana" if one.confirm else "bo")} if yes else set()

    async def stop(self):
        await asyncio.sleep(self.random.random() / 100)
        await self.chat.stop()

    async def tell(self):
        for _ in range(12):
            steps = self.random.choices([self.say, self.answer, self.stop], [4, 5, 1], k=self.random.randint(1, 3))
            await asyncio.gather(*(step() for step in steps))
            if self.random.random() < 0.2:
                await self.harnesses.pop(0).close()
                self.harnesses.append(self.project.load())


@pytest.mark.parametrize("seed", range(3))
async def test_any_order(project, seed):
    story = Story(shop(project, code=STRICT), seed)
    async with asyncio.timeout(60):
        await story.tell()
        assert (await story.chat.send("Bye")).status == "done"
    messages = await story.chat.messages()
    assert Counter(message.text for message in messages if message.role == "user") == Counter([*story.sent, "Bye"])
    fresh = project.load()
    assert messages == await fresh.chat("support", actor=ANA, id="c").messages()
    calls = {(e.tool, e.args["amount"]) for message in messages for e in message.events if e.type == "call"}
    needs = {(tool, n): ["bo"] if tool == "refund" else ["ana", "bo"][: 1 + (n > 50)] for tool, n in calls}
    allowed = [call for call, people in needs.items() if all((call[1], who) in story.yes for who in people)]
    assert sorted((tool, amount) for tool, _, amount in effects(project)) == sorted(allowed)
    assert (await fresh.audit_verify()).ok
    for harness in (fresh, *story.harnesses):
        await harness.close()
