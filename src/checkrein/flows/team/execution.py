"""Carries out an approved plan: tasks in their own worktrees, merges, the gates on the whole, and the branch."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from checkrein.core.findings import Evidence
from checkrein.core.status import RESUMABLE, Status, Stop
from checkrein.files.globs import Globs
from checkrein.flows.team import prompts, team_progress
from checkrein.flows.team.contracts import PlannedTask
from checkrein.flows.team.events import StepResult
from checkrein.flows.team.team_progress import DELIVERY, WHOLE
from checkrein.flows.team.team_run import TeamRun, first_stop
from checkrein.gates import frozen
from checkrein.gates.gate import GateContext
from checkrein.gates.runner import run_gates
from checkrein.gates.verdict import format_failures, sign_offs
from checkrein.kernel.authority import authorise
from checkrein.kernel.cases import human_case, rule
from checkrein.kernel.threads import together

Commit = str


class NumberedTask(PlannedTask):
    """A task with its place in the plan, from 1."""

    number: int


class PlanExecution:
    """The tasks of one approved plan, run side by side as far as their order allows."""

    def __init__(self, team: TeamRun) -> None:
        self.team, self.run, self.repo = team, team.run, team.repo
        planned = team_progress.plan(self.run.state)["tasks"]
        self.tasks = {task["id"]: NumberedTask(**task, number=n) for n, task in enumerate(planned, 1)}
        self.ends: dict[str, Commit | Stop] = {}
        self._ended = {id: asyncio.Event() for id in self.tasks}
        self._slots = asyncio.Semaphore(team.config.limits.at_once)
        self._merging: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def finish(self) -> Stop:
        await together(map(self._run_when_ready, self.tasks.values()))
        stop = first_stop(self.ends.values())
        finished = [id for id in self.tasks if isinstance(self.ends[id], Commit)]
        if stop and (stop.status in RESUMABLE or not finished):
            return stop
        commit, unmerged = await self._join(finished)
        if (stop := first_stop([stop, unmerged]) or await self._verify(commit)) and stop.status in RESUMABLE:
            return stop
        # Work that was paid for is kept, under a name that nobody can take for a verdict.
        branch = f"checkrein/{self.run.state.name}/{self.run.id}{'-unverified' if stop else ''}"
        delivered = await self.team.step(DELIVERY, DELIVERY, partial(self._deliver, commit, branch))
        if isinstance(delivered, Stop):
            return delivered
        if problem := delivered.problem:
            return Stop("failed", f"The branch could not be made: {problem}")
        if stop:
            return stop
        passed = self.run.state.proposal(WHOLE).result
        assert passed is not None
        said = f"Verified by {', '.join(passed.value)}, on the branch {branch}."
        return Stop("done", said, {"branch": branch, "commit": commit}, cause="verified")

    def _gates(self, *tasks: NumberedTask) -> list[str]:
        """The team's own come first, whatever the plan says."""
        return list(dict.fromkeys([*self.team.started.verify, *(gate for task in tasks for gate in task["gates"])]))

    async def _run_when_ready(self, task: NumberedTask) -> None:
        for need in task["needs"]:
            await self._ended[need].wait()
        if not (stop := first_stop(self.ends[need] for need in task["needs"])):
            base, stop = await self._join(task["needs"])
        self.ends[task["id"]] = stop or await self._run_task(task, base)
        self._ended[task["id"]].set()

    async def _run_task(self, task: NumberedTask, base: Commit) -> Commit | Stop:
        """What the light model cannot finish goes to the heavy one, which starts from a clean worktree."""
        problem = None
        for tier in self.team.tiers:
            key, goal = team_progress.attempt(task["number"], tier), prompts.for_a_task(self.run.state, task, problem)
            done = await self._run_role(key, task, tier, goal, base, [base], str(task["number"]))
            if not isinstance(done, Stop) or done.cause != "task":
                return done
            problem = done.reason
        assert isinstance(done, Stop)
        return done._replace(reason=f"The task {task['id']} is not finished. {problem}")

    async def _run_role(
        self,
        key: str,
        task: NumberedTask,
        tier: str,
        goal: str,
        base: Commit,
        parents: list[Commit],
        label: str,
        conflicts: Sequence[str] = (),
    ) -> Commit | Stop:
        worktree, role = key.replace(" ", "-"), task["role"]

        async def do() -> StepResult | Stop:
            verify = self._gates(task)
            ended = await self.team.run_member(key, role, tier, goal, worktree, base, label, verify, conflicts)
            if isinstance(ended, Stop) or ended.outcome != "ok":
                return ended
            title = f"Merge: {task['title']}" if len(parents) > 1 else task["title"]
            return ended.including(
                StepResult(outcome="ok", commit=await self.repo.commit(worktree, parents, title, role))
            )

        async with self._slots:
            acted = await self.team.step(key, f"{self.run.state.name}.{role}", do)
        if isinstance(acted, Stop):
            return acted
        status: Status = "unverified" if acted.status == "unverified" else "failed"
        return acted.commit or Stop(status, acted.problem, cause="task")

    async def _join(self, ids: list[str]) -> tuple[Commit, Stop | None]:
        """These finished tasks together, as far as they merge. The plan's order makes a resumed run merge the same."""
        inside = {need for id in ids for need in self.tasks[id]["needs"]}
        head = base = Commit(self.team.started.base)
        for task in (task for id, task in self.tasks.items() if id in ids and id not in inside):
            theirs = self.ends[task["id"]]
            assert isinstance(theirs, Commit)
            if isinstance(merged := theirs if head == base else await self._merge(head, theirs, task), Stop):
                return head, merged
            head = merged
        return head, None

    async def _merge(self, ours: Commit, theirs: Commit, task: NumberedTask) -> Commit | Stop:
        """A conflict goes back to the task's role, and from there to a person."""
        pair = f"{task['number']} into {ours[:12]}"

        async def do() -> StepResult:
            commit, conflicts = await self.repo.merge(f"merge-{pair.replace(' ', '-')}", ours, theirs, task["title"])
            return StepResult(outcome="conflict" if conflicts else "ok", commit=commit, conflicts=conflicts)

        async with self._merging[pair]:
            if isinstance(merged := await self.team.step(f"merge {pair}", "merge", do), Stop):
                return merged
            if merged.commit is None:
                return Stop("failed", f"The task {task['id']} could not be merged: {merged.problem}")
            base, files = merged.commit, list(merged.conflicts)
            if not files:
                return base
            task = self._owner(files, task)
            goal, label = prompts.for_a_conflict(task, files), f"merge {task['number']}"
            mended = await self._run_role(
                f"conflict {pair}", task, "heavy", goal, base, [ours, theirs], label, conflicts=files
            )
            if isinstance(mended, Stop) and mended.cause == "task":
                return await self._ask_to_resolve(pair, task, [ours, theirs], files)
            return mended

    def _owner(self, files: list[str], merged: NumberedTask) -> NumberedTask:
        """The conflict can lie in what the merged task built on, which its own role may not write."""
        for task in (merged, *self.tasks.values()):
            if all(map(Globs(self.team.member(task["role"]).config.writes).matches, files)):
                return task
        return merged

    async def _ask_to_resolve(
        self, pair: str, task: NumberedTask, parents: list[Commit], files: list[str]
    ) -> Commit | Stop:
        worktree = f"merge-{pair.replace(' ', '-')}"
        shown = {"task": task["id"], "files": files, "folder": str(self.repo.area(worktree).root)}
        why = f"{task['role']} could not resolve a conflict. Edit these files in the folder, then approve."

        async def do() -> StepResult:
            await self.repo.stage(worktree, parents[0], lambda _: True)
            if unresolved := await self.repo.unresolved(worktree, files):
                return StepResult(outcome="conflict", problem=f"Conflict markers are left in: {', '.join(unresolved)}.")
            made = await self.repo.commit(worktree, parents, f"Merge: {task['title']}", "a person")
            return StepResult(outcome="ok", commit=made)

        attempt, problem = 0, ""
        while True:
            attempt += 1
            case = human_case(f"unresolved {pair} {attempt}", "merge conflict", shown, f"{problem} {why}".strip())
            if stop := authorise(self.run, self.team.config, case, rule(self.run, case)):
                return stop
            if isinstance(mended := await self.team.step(f"mended {pair} {attempt}", "merge", do), Stop):
                return mended
            if mended.commit:
                return mended.commit
            problem = mended.problem

    async def _verify(self, commit: Commit) -> Stop | None:
        kernel, started = self.run.kernel, self.team.started

        async def do() -> StepResult | Stop:
            await self.repo.check_out(WHOLE, commit)
            anyone, area = next(iter(self.team.members.values())), self.repo.area(WHOLE)
            gates = frozen.thaw(dict(started.gates), anyone.gates, kernel, anyone.toolbox.sources)
            claim = team_progress.plan(self.run.state)["summary"]
            evidence = Evidence(
                area.root, started.goal, started.input, claim, diff=await self.repo.diff(WHOLE, started.base)
            )
            scene = GateContext(self.run, evidence, self.team.config.limits, sandbox=anyone.sandbox(kernel, area))
            results = await run_gates(gates, self._gates(*self.tasks.values()), scene)
            if failures := format_failures(results):
                return first_stop([*scene.halts, sign_offs(results)]) or StepResult(outcome="failed", problem=failures)
            return StepResult(outcome="ok", value=[result.gate for result in results if result.blocking])

        if isinstance(checked := await self.team.step(WHOLE, "gates", do), Stop):
            return checked
        if checked.outcome == "ok":
            return None
        return Stop("unverified", f"Each task passed its gates, and the whole did not. {checked.problem}")

    async def _deliver(self, commit: Commit, branch: str) -> StepResult:
        await self.repo.deliver(commit, branch)
        return StepResult(outcome="ok", branch=branch, commit=commit)
