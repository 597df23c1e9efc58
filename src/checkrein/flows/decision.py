"""A decision: the model recommends, the rules rule, and the stricter of the two stands."""

from typing import Any

from checkrein.config import DecisionConfig
from checkrein.core.actors import ACTOR_SCHEMA
from checkrein.core.contracts import Contract, require
from checkrein.core.errors import ConfigError
from checkrein.core.events import Started
from checkrein.core.ladder import RUNGS, Rung, highest
from checkrein.core.schemas import check_path, listed_values
from checkrein.core.state import State
from checkrein.core.status import Stop
from checkrein.core.values import dumps
from checkrein.files.code import Sources
from checkrein.files.config import blame
from checkrein.flows.manifest import ActionOutline, ConfiguredFlow, FlowOutline, named
from checkrein.flows.results import DECISION
from checkrein.kernel.ask import Question, ask
from checkrein.kernel.authority import approved_by, authorise
from checkrein.kernel.cases import Case, Recommendation, explain, rule_async
from checkrein.kernel.effects import act, count_without_effect
from checkrein.kernel.flow import Editable
from checkrein.kernel.functions import Function, floor_of, load_function
from checkrein.kernel.instructions import Instructions
from checkrein.kernel.kernel import Kernel
from checkrein.kernel.run import Run
from checkrein.kernel.starts import StartOptions, admit, start
from checkrein.policy import Target


class DecisionFlow(ConfiguredFlow):
    """Rules on one request, and acts on it if it is approved."""

    kind = "decision"
    config: DecisionConfig
    instructions: Instructions

    def __init__(self, name: str, config: DecisionConfig, sources: Sources) -> None:
        self.name, self.config = name, config
        with blame(f"decisions.{name}.input"):
            self.input = sources.contract(config.input)
        with blame(f"decisions.{name}.answer"):
            self.answer = sources.contract(config.answer or DEFAULT_ANSWER)
            _require_recommendation(self.answer)
        self.instructions = Instructions(config, f"decisions.{name}", sources, self.input)
        self.act = load_function(sources, f"decisions.{name}.act", config.act, "request", "answer", at_least=1)
        if config.id_field and (problem := check_path(self.input.schema, config.id_field)):
            raise ConfigError(f"decisions.{name}.id_field: {problem}")
        variables = {"input": self.input.schema, "answer": self.answer.schema, "actor": ACTOR_SCHEMA}
        start = config.floor or ("human_review" if self.act else "auto_approve")
        self.targets = [Target((name,), variables, highest(start, floor_of(self.act)))]

    async def advance(self, run: Run) -> Stop:
        state = run.state
        if not state.proposal(DECISION).rulings:
            request = dumps(state.started.input)
            if isinstance(told := await self.instructions.for_run(run), Stop):
                return told
            answered = await ask(run, Question.of(run, self.config, DECISION, told, request, self.answer))
            if isinstance(answered, Stop):
                return answered

        case = self.case(state, DECISION)
        ruling = await rule_async(run, case)
        if stop := authorise(run, self.config, case, ruling):
            return stop
        people = " and ".join(approved_by(state.proposal(DECISION)))
        done = Stop("done", f"Approved by {people}." if people else explain(case, ruling))
        if (function := self.act) is None:
            return await count_without_effect(run, case) or done

        if what := _scrubbed(state, function):
            reason = f"The {what} held a secret, which was removed, so it cannot be acted on."
            return Stop("failed", reason, cause="secret")
        acted = await act(run, case, lambda context: function.call(context, *self._arguments(case)), can_wait=True)
        if isinstance(acted, Stop):
            return acted
        if (outcome := acted.outcome) in ("failed", "conflict", "timeout"):
            return Stop("failed", f"{function.name} failed: {acted.problem}", cause=outcome)
        return done

    def _arguments(self, case: Case) -> tuple[Any, Any]:
        """Built as part of the effect, since a contract that has changed in the meantime may refuse them."""
        answer = case.values.get("answer")
        return self.input.build(case.values["input"]), answer and self.answer.build(answer)

    def case(self, state: State, key: str) -> Case:
        values = {"input": state.started.input, "actor": state.actor.for_rules()}
        values |= state.proposal(key).edit
        if (answer := state.answer(DECISION)) is not None:
            return self._case(values | {"answer": answer})
        last = state.answers[DECISION][-1]
        advice = f"; raise models.{last.model}.max_output_tokens" if last.outcome == "cut_off" else ""
        return self._case(values, last.problem + advice)

    def _case(self, values: dict[str, Any], problem: str = "there is none") -> Case:
        answer = values.get("answer", {})
        recommended = answer.get("recommended_action")
        why = f"The model: {answer.get('reason') or recommended}" if answer else f"No valid answer: {problem}."
        repeatable = self.act is None or self.act.options.idempotent
        details = Recommendation(recommended=recommended)
        at_least: Rung = recommended or "human_review"
        return Case(DECISION, self.name, self.targets[0], values, "input", at_least, why, details, repeatable)

    def example(self, on: str, values: dict[str, Any]) -> Case:
        checked = {"input": require(self.input, values.get("input"), "input"), "actor": values["actor"]}
        if values.get("answer") is not None:
            checked["answer"] = require(self.answer, values["answer"], "answer")
        return self._case(checked)

    def editable(self, state: State, key: str) -> Editable:
        fixed = {field: state.started.input.get(field)} if (field := self.config.id_field) else {}
        return Editable(self.input, "the edited request", fixed, "an edit cannot change {}, which is the request's id")

    def outline(self) -> FlowOutline:
        rejects = "reject" in listed_values(self.answer.schema, "recommended_action")
        step = ActionOutline(self.targets[0], named(self.act, self.config.act), model_can_reject=rejects)
        return FlowOutline("decisions", self.input, self.answer, [step], once_per=self.config.id_field)

    async def decide(self, kernel: Kernel, request: object, options: StartOptions) -> tuple[Run, bool]:
        def check(value: Any) -> Started:
            return Started(input=require(self.input, value, "the request"))

        entry = admit(kernel, request, "the request")
        return await start(kernel, self, options, entry, check, id_field=self.config.id_field)


DEFAULT_ANSWER = {
    "type": "object",
    "properties": {
        "risk": {"type": "string", "enum": ["low", "medium", "high"]},
        "confidence": {"type": "number", "minimum": 0, "maximum": 1},
        "recommended_action": {"type": "string", "enum": list(RUNGS)},
        "reason": {
            "type": "string",
            "description": "One sentence. For request_more_info, say what is missing.",
        },
    },
    "required": ["risk", "confidence", "recommended_action", "reason"],
    "additionalProperties": False,
}


def _scrubbed(state: State, function: Function) -> str | None:
    """Which of the function's arguments the scrub changed, if any."""
    if state.started.scrubbed and not state.proposal(DECISION).edit:
        return "request"
    return "answer" if len(function.slots) > 1 and state.answers[DECISION][-1].scrubbed else None


def _require_recommendation(answer: Contract) -> None:
    listed = listed_values(answer.schema, "recommended_action")
    if not listed or not all(value in RUNGS for value in listed):
        raise ConfigError(f"it must require recommended_action, and list its values from {', '.join(RUNGS)}")
