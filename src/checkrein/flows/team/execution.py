"""Carries out an approved plan: tasks in their own worktrees, merges, and mends of the whole."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence

from checkrein.core.status import RESUMABLE, Status, Stop
from checkrein.files.globs import Globs
from checkrein.flows.team import prompts, team_progress
from checkrein.flows.team.checks import check_whole, gates_of_the_whole
from checkrein.flows.team.contracts import NumberedTask
from checkrein.flows.team.delivery import deliver
from checkrein.flows.team.events import StepResult
from checkrein.flows.team.team_progress import MEND
from checkrein.flows.team.team_run import Assignment, TeamRun, first_stop
from checkrein.kernel.authority import authorise
from checkrein.kernel.cases import human_case, rule
from checkrein.kernel.threads import together

Commit = str


class PlanExecution:
    """The tasks of one approved plan, run side by side as far as their order allows."""

    def __init__(self, team: TeamRun) -> None:
        self.team, self.run, self.repo = team, team.run, team.repo
        self.tasks = {task["id"]: task for task in team_progress.numbered_tasks(self.run.state)[team.round.number]}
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
        if not (stop := first_stop([stop, unmerged])):
            commit, stop = await self._verify(commit)
        return stop if stop and stop.status in RESUMABLE else await deliver(self.team, commit, stop)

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
            assignment = Assignment(role, tier, goal, label, worktree, base, self._gates(task), conflicts)
            ended = await self.team.run_member(key, assignment)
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
        head = base = Commit(self.team.round.base)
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

    async def _verify(self, commit: Commit) -> tuple[Commit, Stop | None]:
        """A whole that fails goes to a role to mend. Returns the last commit, and why it is not verified."""
        checked = await check_whole(self.team, commit, 1)
        for attempt in range(1, self.team.config.mend_attempts + 1):
            if isinstance(checked, Stop) or not checked.menders:
                break
            mended = await self._mend(commit, checked, attempt)
            if isinstance(mended, Commit):
                commit, checked = mended, await check_whole(self.team, mended, attempt + 1)
            elif mended.cause != "task":
                return commit, mended
        if isinstance(checked, Stop):
            return commit, checked
        failed = Stop("unverified", f"Each task passed its gates, but the merged work did not. {checked.problem}")
        return commit, None if checked.outcome == "ok" else failed

    async def _mend(self, commit: Commit, failed: StepResult, attempt: int) -> Commit | Stop:
        round, role = self.team.round, failed.menders[(attempt - 1) % len(failed.menders)]
        title, gates = "Fix what failed after the merge", gates_of_the_whole(self.team)
        task = NumberedTask(id=MEND, title=title, role=role, instructions="", needs=[], gates=gates, number=0)
        goal, label = prompts.for_a_mend(self.run.state, failed.problem), round.label(f"{MEND} {attempt}")
        return await self._run_role(round.key(MEND, attempt), task, "heavy", goal, commit, [commit], label)
