"""The agent of `agents.py`, with a model that keeps its prompts and a fresh Harness for each verb."""

from checkrein import Harness
from checkrein.files.config import read_config
from checkrein.testing import Clock, ScriptedModel

from support.agents import agent
from support.projects import ANA


class Rig:
    def __init__(self, project, *lines, **settings):
        self.project = agent(project, **settings)
        self.model, self.clock = ScriptedModel(*lines), Clock()

    def load(self):
        config = read_config(self.project.config)
        models = config.models | {"main": config.models["main"].model_copy(update={"use": self.model})}
        return Harness(config.model_copy(update={"models": models}), clock=self.clock)

    def do(self, verb, *args, actor=ANA, **options):
        harness = self.load()
        try:
            return getattr(harness, f"{verb}_sync")(*args, actor=actor, **options)
        finally:
            harness.close_sync()

    def run(self, goal="Refund order 7.", **options):
        return self.do("run", "support", goal, **options)

    def change(self, old, new):
        text = self.project.config.read_text()
        assert old in text
        self.project.config.write_text(text.replace(old, new))

    def told(self, role="tool"):
        """The texts of one role in the last prompt."""
        return [message.text for message in self.model.prompts[-1].messages if message.role == role]


def statuses(result):
    return [entry["status"] for entry in result.history]
