"""The tool with which an agent asks a person a question. It is an approval, and the approver's reason is the answer."""

from typing import Any, Self

from checkrein.config import ToolConfig
from checkrein.config.tools import Context
from checkrein.core.contracts import Contract
from checkrein.core.schemas import closed
from checkrein.kernel.run import Run
from checkrein.tools.tool import Tool
from checkrein.tools.toolset import StatefulToolset, ToolsetDefinition, ToolsetRun, ToolsetSetup

NAME = "ask_person"
_TOOL = Tool(
    NAME,
    "Ask a person about a choice that is theirs to make and that you cannot look up. Your work waits for the answer.",
    Contract(closed({"question": {"type": "string", "minLength": 1, "maxLength": 4000}})),
    ToolConfig(floor="human_review", read_only=True),
    NAME,
    None,
    toolset=NAME,
    fixed=("question",),
)


class AskPerson(StatefulToolset):
    """Holds a question for a person, and gives the model what they wrote."""

    def __init__(self, run: Run) -> None:
        self._run = run

    @classmethod
    def define(cls, setup: ToolsetSetup) -> ToolsetDefinition:
        return ToolsetDefinition([_TOOL], cls._open)

    @classmethod
    async def _open(cls, given: ToolsetRun) -> Self:
        return cls(given.run)

    async def look(self, tool: str, args: dict[str, Any], before: dict[str, Any] | None) -> dict[str, Any]:
        """No allow entry can answer in a person's place."""
        return {"concern": ["human_review", "The work goes on once a person has answered this question."]}

    async def preview(self, tool: str, args: dict[str, Any]) -> dict[str, Any]:
        return {"question": args["question"]}

    async def call(self, tool: str, args: dict[str, Any], context: Context) -> str:
        asked = (one for one in self._run.state.proposals.values() if one.intent and one.intent.tool == NAME)
        given = next(one for one in asked if one.result is None).approved
        answers = [f"{yes.by.id} answers: {yes.reason}" for yes in given if yes.reason.strip()]
        return "\n".join(answers) or "A person read the question, and wrote no answer. Use your own judgement."

    async def close(self) -> None:
        """It starts nothing."""
