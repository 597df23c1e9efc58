"""Runs an eval: each case on each side, several at a time, keeping every trial as it ends."""

import asyncio
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import NamedTuple

from checkrein.audit.records import load_result
from checkrein.core.errors import ConfigError, InputError, StoreError, format_error
from checkrein.core.status import Stop
from checkrein.core.values import to_text
from checkrein.evals.cases import EvalCase, EvalFile
from checkrein.evals.folder import EvalFolder, Plan, Trial
from checkrein.evals.grading import grade
from checkrein.evals.observation import family, observe
from checkrein.evals.play import Player, fresh_deps
from checkrein.evals.report import Score, score
from checkrein.evals.validation import check_cases
from checkrein.evals.variants import default_cap, for_trial, on_journal, variants_of, with_judges
from checkrein.flows.project import Project
from checkrein.kernel.threads import together


class Slot(NamedTuple):
    """One trial that an eval calls for."""

    side: int
    case: EvalCase
    number: int


class Eval:
    """A file of cases on one or two configurations, with the trials that its folder already has."""

    def __init__(self, home: Project, file: EvalFile, folder: EvalFolder, plan: Plan) -> None:
        """It blocks, and writes nothing."""
        self._home, self._file, self.folder, self.plan = home, file, folder, plan
        self._variants = variants_of(home, plan.model, plan.against)
        for variant in self._variants:
            check_cases(file, variant.source, with_names=variant.source is home)
        self._variants[0] = with_judges(self._variants[0], file)
        self._fingerprints = {case.name: file.fingerprint(case) for case in file.cases}
        self._trials = {(one.variant, one.case, one.number): one for one in folder.trials()}
        self.halted: str | None = None
        """Why it stopped before its end: the cap, or a switch."""
        self.cap: Decimal | None = None
        """None until it runs, and where nobody asked for one and a model has no price."""

    def slots(self) -> Iterator[Slot]:
        """Both sides of a case follow each other, so that a provider's bad minute hits them alike."""
        for number in range(1, self.plan.repeat + 1):
            for case in self._file.cases:
                yield from (Slot(side, case, number) for side in range(len(self._variants)))

    def scores(self) -> list[list[Score]]:
        """For each side."""
        sides: list[list[Score]] = [[] for _ in self._variants]
        for slot in self.slots():
            sides[slot.side].append(self._score(slot))
        return sides

    def due(self) -> list[Slot]:
        return [slot for slot in self.slots() if self._trial(slot) is None]

    def _score(self, slot: Slot) -> Score:
        return score(slot.case, self._variants[slot.side].label, slot.number, self._trial(slot))

    def _trial(self, slot: Slot) -> Trial | None:
        """One that lacks a grade is of no use, since the state that a gate would look at is gone."""
        trial = self._trials.get((slot.side, self._fingerprints[slot.case.name], slot.number))
        return trial if trial and (trial.crash or trial.grades.keys() >= {*slot.case.expect.graders}) else None

    async def run(self, on_start: Callable[[], None], on_score: Callable[[Score], None]) -> None:
        """Run the trials that are due."""
        projects, due = await asyncio.to_thread(self._begin), iter(self.due())

        async def work() -> None:
            while self.halted is None and (slot := next(due, None)):
                if trial := await self._try(slot, projects[slot.side], projects[0]):
                    await asyncio.to_thread(self.folder.add, trial)
                    self._trials[trial.variant, trial.case, trial.number] = trial
                    on_score(self._score(slot))

        try:
            for project in projects:
                await project.kernel.open()
            on_start()
            await together([work() for _ in range(self._file.concurrency)])
        finally:
            for project in {*projects, *(variant.source for variant in self._variants)} - {self._home}:
                await project.kernel.close()

    def _begin(self) -> list[Project]:
        digests = [variant.source.kernel.digest for variant in self._variants]
        if self.plan.digests not in ([], digests):
            raise InputError("the configuration or its code has changed since this eval began; run it afresh")
        asked = self._file.usd if self.plan.usd is None else self.plan.usd
        self.cap = default_cap(self._home.kernel.config) if asked is None else asked
        projects = self._projects()
        if asked is None and not self._is_budgeted() and not all(map(self._is_priced, projects)):
            self.cap = None
            projects = self._projects()
        for variant in self._variants:
            variant.source.kernel.journal  # noqa: B018 - its switches are read during commits, too late to open it.
        self.folder.begin(self.plan.model_copy(update={"digests": digests}))
        return projects

    def _projects(self) -> list[Project]:
        return [on_journal(variant, self._home, self.folder, self.cap) for variant in self._variants]

    def _is_budgeted(self) -> bool:
        return any(cap is not None for variant in self._variants for _, cap in variant.config.budget)

    def _is_priced(self, project: Project) -> bool:
        config = project.kernel.config
        used = {config.flows[case.on].model for case in self._file.cases} | {self._file.judge}
        used |= {getattr(gate, "model", None) for gate in config.gates.values()}
        chains = [config.model_chain(name) for name in config.models if name in used]
        return all(project.kernel.models[name].price is not None for chain in chains for name in chain)

    async def _try(self, slot: Slot, side: Project, grader: Project) -> Trial | None:
        """None if the cap or a switch cut it short, which says nothing about the model."""
        case, project, player = slot.case, for_trial(side, self._file, slot.case), None
        kernel, trial = project.kernel, Trial(variant=slot.side, case=self._fingerprints[case.name], number=slot.number)
        try:
            async with fresh_deps(project, case.setup) as deps:
                last = await (player := Player(project, case, deps)).play()
                states = await kernel.read(lambda: list(family(kernel, last.run)))
                observe(trial, last, await load_result(kernel, states[0]), states)
                if self._halts(Stop(last.status, last.reason)):
                    return None
                if not trial.crash and (halt := await grade(grader, case, trial, states[0], deps)):
                    return None if self._halts(halt) else trial
        except (ConfigError, StoreError):
            raise  # Every other trial would meet it too.
        except (Exception, SystemExit) as error:
            trial.crash = kernel.secrets.scrub(to_text(f"it crashed: {format_error(error)}"))
        finally:
            trial.run = player.run if player else None
        return trial

    def _halts(self, stop: Stop) -> bool:
        if stop.status == "off":
            self.halted = stop.reason
        elif stop.status == "limit" and (setting := "budget.usd_per_month") in stop.reason:
            self.halted = stop.reason.replace(setting, "The eval's cap") + " Raise it with --usd."
        else:
            return False
        return True
