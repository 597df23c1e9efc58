"""A capability: the model suggests, and one person edits, accepts or drops the suggestion, and can undo it."""

from datetime import timedelta
from typing import Any

from checkrein.config import CapabilityConfig
from checkrein.config.tools import Context
from checkrein.core.actors import ACTOR_SCHEMA
from checkrein.core.clock import format_duration
from checkrein.core.contracts import require
from checkrein.core.errors import ConfigError, InputError
from checkrein.core.events import Answered, Granted, Started
from checkrein.core.schemas import check_path
from checkrein.core.state import State
from checkrein.core.status import Stop
from checkrein.core.values import dumps, pick
from checkrein.files.code import Sources
from checkrein.files.config import blame
from checkrein.flows.manifest import ActionOutline, ConfiguredFlow, FlowOutline, named
from checkrein.kernel.ask import Question, ask
from checkrein.kernel.authority import authorise
from checkrein.kernel.cases import Case, explain, refusal_of, rule_async
from checkrein.kernel.effects import act, count_without_effect
from checkrein.kernel.flow import Editable, Reversal
from checkrein.kernel.functions import Function, floor_of, load_function
from checkrein.kernel.grants import subject_key
from checkrein.kernel.instructions import Instructions
from checkrein.kernel.kernel import Kernel
from checkrein.kernel.run import Run
from checkrein.kernel.starts import StartOptions, admit, start
from checkrein.manifest.schema import Grant
from checkrein.policy import Target

SUGGESTION = "suggestion"
ABANDONED_AFTER = timedelta(minutes=10)
"""If its process dies before there is a suggestion, a run's content is dropped after this long."""


class CapabilityFlow(ConfiguredFlow):
    """Makes one suggestion, and applies it once its grant is used."""

    kind = "capability"
    config: CapabilityConfig
    instructions: Instructions

    def __init__(self, name: str, config: CapabilityConfig, sources: Sources) -> None:
        self.name, self.config, where = name, config, f"capabilities.{name}"
        with blame(f"{where}.input"):
            self.input = sources.contract(config.input)
        with blame(f"{where}.answer"):
            self.answer = sources.contract(config.answer)
        self.instructions = Instructions(config, where, sources, self.input)
        self.apply = load_function(sources, f"{where}.apply", config.apply, "input", "answer")
        self.undo = load_function(sources, f"{where}.undo", config.undo, "input", "kept")
        if self.undo and not self.apply:
            raise ConfigError(f"{where}.undo: undo reverses apply, which is not set; set apply, or remove undo")
        if "undo_for" in config.model_fields_set and not self.undo:
            raise ConfigError(
                f"{where}.undo_for: nothing can be undone without undo; name that function, or remove this"
            )
        for setting, path in (("subject", config.subject), *(("sends", path) for path in config.sends)):
            if problem := check_path(self.input.schema, path):
                raise ConfigError(f"{where}.{setting}: {problem}")
        variables = {"input": self.input.schema, "answer": self.answer.schema, "actor": ACTOR_SCHEMA}
        self.targets = [Target((name,), variables, floor_of(self.apply))]

    async def advance(self, run: Run) -> Stop:
        return await (self._apply(run) if run.state.accepted else self._suggest(run))

    async def _suggest(self, run: Run) -> Stop:
        given = run.state.started.input
        sent = dumps(pick(given, self.config.sends))
        if isinstance(told := await self.instructions.for_run(run), Stop):
            return told
        answered = await ask(run, Question.of(run, self.config, SUGGESTION, told, sent, self.answer))
        if isinstance(answered, Stop):
            return answered
        if answered.outcome != "ok":
            return _nothing_usable(answered)

        case = self.case(run.state, SUGGESTION)
        ruling = await rule_async(run, case)
        if stop := refusal_of(case, ruling, quoting=False):
            return stop
        expires = run.kernel.clock.stamp(self.config.grant_for)
        subject = subject_key(run.kernel, self.name, run.state.actor.tenant, self._subject(given))
        run.record(Granted(proposal=SUGGESTION, expires=expires, subject_key=subject))
        review = f" Accepting it will wait for an approval. {explain(case, ruling)}" * (ruling.rung == "human_review")
        return Stop("suggested", f"It can be accepted until {expires}.{review}", case.values["answer"], expires)

    async def _apply(self, run: Run) -> Stop:
        case = self.case(run.state, SUGGESTION)
        if stop := authorise(run, self.config, case, await rule_async(run, case)):
            return stop
        given, answer = case.values["input"], case.values["answer"]
        if (function := self.apply) is not None:
            acted = await act(run, case, lambda c: function.call(c, self.input.build(given), self.answer.build(answer)))
            if isinstance(acted, Stop):
                return acted
            if (outcome := acted.outcome) in ("failed", "conflict"):
                said = "Nothing was changed" if outcome == "conflict" else f"{function.name} failed"
                return Stop("failed", f"{said}: {acted.problem}", cause=outcome)
        elif stop := await count_without_effect(run, case):
            return stop
        undo_until = run.kernel.clock.stamp(self.config.undo_for) if self._can_undo(run.state) else None
        no_undo = " It cannot be undone, since what it replaced is not on record." * bool(self.undo and not undo_until)
        return Stop("done", f"Accepted by {run.state.actor.id}.{no_undo}", answer, undo_until)

    def case(self, state: State, key: str) -> Case:
        actor = state.accepted.by if state.accepted else state.actor
        values = {"input": state.started.input, "answer": state.answer(key), "actor": actor.for_rules()}
        return self._case(values | state.proposal(key).edit)

    def _case(self, values: dict[str, Any]) -> Case:
        repeatable = self.apply is None or self.apply.options.idempotent
        return Case(SUGGESTION, self.name, self.targets[0], values, "answer", repeatable=repeatable)

    def example(self, on: str, values: dict[str, Any]) -> Case:
        given = require(self.input, values.get("input"), "input")
        answer = require(self.answer, values.get("answer"), "answer")
        return self._case({"input": given, "answer": answer, "actor": values["actor"]})

    def editable(self, state: State, key: str) -> Editable:
        return Editable(self.answer, "the answer")

    def reversals(self, state: State) -> list[Reversal]:
        result = state.proposal(SUGGESTION).result
        if result is None or self.undo is None or not self._can_undo(state):
            return []
        function: Function = self.undo
        given, kept = state.started.input, result.value

        async def effect(context: Context) -> Any:
            return await function.call(context, self.input.build(given), kept)

        return [
            Reversal(
                SUGGESTION, self.name, kept, effect, function.options.idempotent, state.proposal(SUGGESTION).reserved
            )
        ]

    def outline(self) -> FlowOutline:
        config = self.config
        undo_for = format_duration(config.undo_for) if self.undo else None
        grant = Grant(subject=config.subject, lasts=format_duration(config.grant_for), undo_for=undo_for)
        step = ActionOutline(self.targets[0], named(self.apply, config.apply), named(self.undo, config.undo))
        return FlowOutline("capabilities", self.input, self.answer, [step], config.sends, grant)

    def _can_undo(self, state: State) -> bool:
        """What `apply` returned must be on record as it was: a scrubbed value is never executed."""
        result = state.proposal(SUGGESTION).result
        return bool(self.undo and result and result.has_value and not (result.scrubbed or result.altered))

    def _subject(self, given: Any) -> object:
        for step in self.config.subject.split("."):
            given = given.get(step) if isinstance(given, dict) else None
        if type(given) not in (str, int) or given == "":
            raise InputError(f"the input needs {self.config.subject} as its subject: some text or a whole number")
        return given

    async def suggest(self, kernel: Kernel, given: object, options: StartOptions) -> tuple[Run, bool]:
        def check(value: Any) -> Started:
            self._subject(checked := require(self.input, value, "the input"))
            return Started(keep_until=kernel.clock.stamp(ABANDONED_AFTER), input=checked)

        return await start(kernel, self, options, admit(kernel, given, "the input"), check)


def _nothing_usable(answered: Answered) -> Stop:
    """None of these quotes the answer, which the person must not see."""
    match outcome := answered.outcome:
        case "refused":
            return Stop("refused", "The model refused.", cause=outcome)
        case "denied":
            return Stop("off", "The model's provider denies access.", cause=outcome)
        case "cut_off":
            reason = f"The model's answer was cut off. Raise models.{answered.model}.max_output_tokens."
            return Stop("failed", reason, cause=outcome)
        case "invalid":
            return Stop("failed", "The model gave no answer that fits the contract.", cause=outcome)
        case _:
            return Stop("failed", f"The model gave no answer: {answered.problem}", cause=outcome)
