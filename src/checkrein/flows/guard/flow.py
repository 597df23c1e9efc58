"""The guard as a flow: how an outside agent's calls look to the policy, and a session's status between them."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from checkrein.config import Config, ToolConfig
from checkrein.config.guard import GuardConfig
from checkrein.config.project import named_in_on
from checkrein.core.errors import InputError
from checkrein.core.events import Ruled, Stopped
from checkrein.core.ladder import Rung
from checkrein.core.state import State
from checkrein.core.status import Stop
from checkrein.files.code import Sources
from checkrein.files.path_facts import for_rules
from checkrein.flows.authorisation import Concern, call_variables
from checkrein.flows.call_history import CallHistory
from checkrein.flows.guard.edits import GuardApprovals
from checkrein.flows.guard.events import GuardedCall
from checkrein.flows.guard.self_protection import SelfProtection
from checkrein.gates.gate import Gates
from checkrein.kernel.cases import Case
from checkrein.kernel.flow import Flow
from checkrein.kernel.proposal_functions import ProposalFunction
from checkrein.kernel.run import Run
from checkrein.policy import Target
from checkrein.policy.call_list import CallView
from checkrein.tools.toolbox import Toolbox
from checkrein.tools.workspace.catalog import COMMAND, PATH, changes_of, shows_commands

GUARD = "guard"
FILE_TOOLS = ("read_file", "write_file", "edit_file")
CODING_TOOLS = ("shell", *FILE_TOOLS)
MOST_TARGETS = 1000
OPEN = "open"
"""The cause of a session's status while its agent is at work."""
_INPUT = {"type": "object", "properties": {"host": {"type": "string"}}}
_ANY_INPUT: dict[str, Any] = {**_INPUT, "additionalProperties": {}}
"""An application's own tools are ruled with whatever else it passes."""
_TRUSTED_ARGS = {"type": "object", "additionalProperties": {"type": "boolean"}}


class GuardFlow(Flow):
    """The flow around an outside agent. A run is one session, and moves only when that agent calls."""

    kind = GUARD
    config: GuardConfig

    def __init__(
        self,
        project: Config,
        sources: Sources,
        gates: Gates,
        repository: Path | None = None,
        also_protect: Sequence[str] = (),
    ) -> None:
        """`repository` is where the agent works, if that is not the project's own folder."""
        self.repository, self.root = str(repository) if repository else None, repository or project.root
        self._protect = [project.guard.protect, list(also_protect)]
        self.name, self.config, self.project, self.sources, self.gates = GUARD, project.guard, project, sources, gates
        self.approvals = GuardApprovals(GUARD, project.guard, self.case)
        self._targets: dict[tuple[str, Rung, bool], Target] = {}
        self._toolbox = Toolbox(None, project, sources)
        named = set(named_in_on(project))
        # A project that guards nothing keeps these names out of its policy, and out of its hints.
        in_use = "guard" in project.model_fields_set or not named.isdisjoint((GUARD, *CODING_TOOLS))
        self.targets = [self.target(name) for name in CODING_TOOLS if in_use]

    async def advance(self, run: Run) -> Stop:
        return self.between_calls()

    def between_calls(self) -> Stop:
        """A session's status until its work is verified."""
        if self.config.verify:
            return Stop("unverified", "The gates have not passed since the agent's last call.", cause=OPEN)
        return Stop("done", "The work is unchecked: the guard has no gates.", cause=OPEN)

    def reopen(self, run: Run) -> None:
        """Set aside any earlier verdict of the gates, because the agent goes on."""
        if run.state.stopped is None or run.state.stopped.cause != OPEN:
            stop = self.between_calls()
            run.record(Stopped(status=stop.status, cause=stop.cause, reason=stop.reason))

    def how_to_approve(self, approval: str) -> str:
        return f"checkrein approve {approval}" + " --user" * bool(self.repository)

    def protection(self, private: Iterable[Path] = ()) -> SelfProtection:
        """`private` are the state folder and the journal, where those are not in the usual place."""
        return SelfProtection(self.project, self.sources, self.gates, private, self.root, self._protect)

    def preview(self, name: str) -> ProposalFunction | None:
        """For a tool that is known only by its name, and so by its table in `[tools]`."""
        return self._toolbox.preview(name, self._toolbox.options(name, ToolConfig()), {})

    def target(self, name: str, start: Rung = "auto_approve", *, confirm: bool = False) -> Target:
        """Each host has its own arguments for a tool, so no schema is known for them."""
        if (key := (name, start, confirm)) not in self._targets:
            if len(self._targets) > MOST_TARGETS:
                self._targets.clear()
            own = COMMAND if name == "shell" else PATH if name in FILE_TOOLS else {}
            variables = call_variables(name, {}, _INPUT if own else _ANY_INPUT, trusted_args=_TRUSTED_ARGS)
            confirm = self._toolbox.options(name, ToolConfig(confirm=confirm)).confirm
            self._targets[key] = Target((GUARD, name), variables | own, start, next(iter(own), None), confirm)
        return self._targets[key]

    def case_of(self, key: str, call: dict[str, Any], actor: Any, given: Any, calls: CallView | list[Any]) -> Case:
        """`call` is all that the record keeps of one, and so all that a later ruling can go by."""
        name, args = call["tool"], call["args"]
        # Unless the guard has seen all that an outside agent read, strangers may have written any of it.
        trusted = dict.fromkeys(args if isinstance(args, dict) else (), False)
        run = {"agent": GUARD, "calls": calls, "untrusted": True, "trusted_args": trusted}
        run |= call.get("provenance", {})
        given = given | call["input"] if "input" in call else given
        values = {"tool": name, "args": args, "input": given, "run": run, "actor": actor}
        if name == "shell":
            values |= shows_commands(args, call)
        else:
            changes = changes_of(name, args, call.get("paths", ()))
            values |= {"path": call.get("paths") or [""], "files": for_rules(changes, call.get("looked", {}))}
        concern = Concern(*call.get("concern") or ())
        target = self.target(name, call.get("start", "auto_approve"), confirm=call.get("confirm", False))
        details = GuardedCall(call=call, tries=len(call.get("tries", ())))
        return Case(key, name, target, values, "args", concern.rung, concern.why, details=details)

    def case(self, state: State, key: str) -> Case:
        call = recorded_call(state, key)
        return self.case_of(key, call, state.actor.for_rules(), state.started.input, earlier_calls(state, key, call))

    def example(self, on: str, values: dict[str, Any]) -> Case:
        tool, args = values.get("tool", on), values.get("args", {})
        needed = "command" if tool == "shell" else "path" if tool in FILE_TOOLS else None
        if tool == GUARD:
            raise InputError("name the tool that the case calls, as in tool: shell")
        if needed and (not isinstance(args.get(needed), str) or "\0" in args[needed]):
            raise InputError(f"a case on {tool} needs args.{needed}, as text")
        call = self.protection().call(tool, args, [args["path"]] if tool in FILE_TOOLS else [])
        given, calls = {"host": ""} | values.get("input", {}), values.get("run", {}).get("calls", [])
        call["provenance"] = {name: said for name, said in values.get("run", {}).items() if "trusted" in name}
        return self.case_of("example", call, values["actor"], given, calls)


def recorded_call(state: State, key: str) -> dict[str, Any]:
    """As `GuardFlow.case_of` takes it."""
    return state.proposal(key).rulings[-1].view(GuardedCall).call


def earlier_calls(state: State, key: str, call: dict[str, Any]) -> CallView:
    """What rules on a call see as `run.calls`. Its key is its number in the session.

    One that is tried again sees the calls that it comes `after` by then, but none of its own `tries`.
    """
    entries, tries = history_of(state).entries, call.get("tries", ())
    end = min(call["after"] if tries else int(key) - 1, len(entries))
    return CallView(entries, end=end, without=[entries[int(one) - 1] for one in tries if int(one) <= end])


def history_of(state: State) -> CallHistory:
    """A session's calls, up to date. Each event is read once."""
    history, seen = state.derived.get(CallHistory) or (CallHistory(state), 0)
    for event in state.events[seen:]:
        if not isinstance(event, Ruled):
            history.apply(event)
        elif call := event.view(GuardedCall).call:
            entry = history.by_key.get(event.proposal) or history.add(event.proposal, call["tool"], call["args"])
            entry.update(args=call["args"], status="pending")
    state.derived[CallHistory] = history, len(state.events)
    assert isinstance(history, CallHistory)
    return history
