import json
from textwrap import dedent

import pytest

from support.frameworks import FRAMEWORKS, SECRET
from support.providers import Answer, Provider

CONFIG = """
[secrets.carrier]
env = "CARRIER_KEY"
[models.main]
use = "openai-chat:gpt-4.1"
price = {{ input = 1, output = 10 }}
[guard]
tools = ["refund", "lookup", "browse", "mail", "helper", "note"]
{guard}
[tools.refund]
floor = "auto_approve"
{refund}
[tools.lookup]
read_only = true
[tools.browse]
read_only = true
untrusted = true
[tools.helper]
floor = "auto_approve"
idempotent = true
[tools.note]
floor = "auto_approve"
[[rules]]
id = "huge"
on = "refund"
when = "args.amount > 500"
then = "reject"
reason = "That is too much."
[[rules]]
id = "large"
on = "refund"
when = "args.amount > {large}"
then = "human_review"
reason = "That needs a person."
"""


class Rig:
    """A project, a loopback provider, and the shop's agent in one framework."""

    def __init__(self, project, provider, framework):
        self.project, self.provider, self.framework, self.opened = project, provider, framework, []
        self.configure()

    def configure(self, more="", *, guard="", refund="", large=50):
        self.project.write("checkrein.toml", CONFIG.format(guard=guard, refund=refund, large=large) + dedent(more))
        self._harness = None

    @property
    def harness(self):
        if self._harness is None:
            self.opened.append(harness := self.project.load())
            self._harness = harness
        return self._harness

    def app(self, **settings):
        """Built afresh, as by another process."""
        self._harness = None
        return FRAMEWORKS[self.framework](self.harness, self.provider.url, api=self.provider.kind, **settings)

    def script(self, *turns):
        """Each turn is a call, a list of calls, or a reply as it stands. After them, the model says "Done."."""
        turns = ([turn] if isinstance(turn, tuple) else turn for turn in turns)
        self.provider.queue(*(Answer(calls=turn) if isinstance(turn, list) else turn for turn in turns))

    @property
    def effects(self):
        log = self.project.root / "effects.log"
        return log.read_text().splitlines() if log.exists() else []

    @property
    def told(self):
        """The results of calls in the model's last request."""
        messages = self.provider.requests[-1].body["messages"]
        results = (message["content"] for message in messages if message["role"] == "tool")
        return [result if isinstance(result, str) else json.dumps(result) for result in results]

    async def approval(self):
        [approval] = await self.harness.approvals()
        return approval

    async def receipts(self, kind):
        return [receipt for receipt in await self.harness.receipts() if receipt["kind"] == kind]


@pytest.fixture(params=FRAMEWORKS)
def framework(request):
    return request.param


@pytest.fixture
def api():
    return "openai-chat"


@pytest.fixture
async def rig(project, framework, api, monkeypatch):
    monkeypatch.setenv("CARRIER_KEY", SECRET)
    with Provider(api, default=Answer("Done.")) as provider:
        yield (rig := Rig(project, provider, framework))
    for harness in rig.opened:
        await harness.close()
