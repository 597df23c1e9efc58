"""How an outside agent's calls look to the policy."""

from typing import Any

from checkrein.config import Config
from checkrein.config.guard import GuardConfig
from checkrein.core.actors import ACTOR_SCHEMA
from checkrein.core.errors import InputError
from checkrein.core.events import Acted, Returned, Ruled
from checkrein.core.ladder import Rung
from checkrein.core.state import State
from checkrein.core.status import Stop
from checkrein.files.code import Sources
from checkrein.flows.call_history import CALL_STATUSES
from checkrein.flows.guard.events import GuardRuled
from checkrein.flows.guard.self_protection import SelfProtection
from checkrein.gates.gate import Gates
from checkrein.kernel.cases import Case
from checkrein.kernel.flow import Flow
from checkrein.kernel.run import Run
from checkrein.kernel.standalone_approval import StandaloneApproval
from checkrein.policy import Target
from checkrein.tools.tool import Tool
from checkrein.tools.workspace.catalog import COMMAND, PATH, shows_commands

GUARD = "guard"
FILE_TOOLS = ("read_file", "write_file", "edit_file")
OURS = ("shell", *FILE_TOOLS)
MOST_TARGETS = 1000
_TEXT = {"type": "string"}
_CALL = {"type": "object", "properties": {"tool": _TEXT, "args": {}, "status": {"enum": list(CALL_STATUSES)}}}
_RUN = {"agent": _TEXT, "calls": {"type": "array", "items": _CALL}, "untrusted": {"type": "boolean"}}
_STATUSES = {"ok": "done", "passed": "done", "prompted": "waiting", "held": "waiting", "timeout": "unknown"}


class GuardFlow(Flow):
    """A run is one session of the outside agent. It moves only when that agent calls."""

    kind = GUARD
    config: GuardConfig

    def __init__(self, project: Config, sources: Sources, gates: Gates) -> None:
        self.name, self.config, self.project, self.sources, self.gates = GUARD, project.guard, project, sources, gates
        self.bounds, self.petitions = SelfProtection(project, sources, gates), StandaloneApproval(GUARD, project.guard)
        self._targets: dict[tuple[str, Rung], Target] = {}
        named = {name for entry in (*project.rules, *project.allow) for name in entry.on}
        # A project that guards nothing keeps these names out of its policy, and out of its hints.
        in_use = "guard" in project.model_fields_set or not named.isdisjoint((GUARD, *OURS))
        self.targets = [self.target(name) for name in OURS if in_use]

    async def advance(self, run: Run) -> Stop:
        return self.standing()

    def standing(self) -> Stop:
        """A session between two calls."""
        if self.config.verify:
            return Stop("unverified", "The gates have not run since the agent's last call.", cause="open")
        return Stop("done", "The work is unchecked: the guard has no gates.", cause="open")

    def target(self, name: str, start: Rung = "auto_approve") -> Target:
        """Each host has its own arguments for a tool, so no schema is known for them."""
        if (key := (name, start)) not in self._targets:
            if len(self._targets) > MOST_TARGETS:
                self._targets.clear()
            own = COMMAND if name == "shell" else PATH if name in FILE_TOOLS else {}
            variables: dict[str, Any] = {
                "tool": {"type": "string", "enum": [name]},
                "args": {},
                "input": {"type": "object", "properties": {"host": _TEXT}},
                "run": {"type": "object", "properties": _RUN},
                "actor": ACTOR_SCHEMA,
            }
            self._targets[key] = Target((GUARD, name), variables | own, start, next(iter(own), None))
        return self._targets[key]

    def case_of(self, key: str, call: dict[str, Any], actor: Any, given: Any, calls: list[Any]) -> Case:
        """`call` is all that the record keeps of one, and so all that a later ruling can go by."""
        name, args = call["tool"], call["args"]
        # Whatever an outside agent has read, strangers may have written.
        run = {"agent": GUARD, "calls": calls, "untrusted": True}
        values = {"tool": name, "args": args, "input": given, "run": run, "actor": actor}
        values |= shows_commands(args, {}) if name == "shell" else {"path": call.get("paths") or [""]}
        rung: Rung
        rung, why = call.get("concern") or ("auto_approve", "")
        target = self.target(name, call.get("start", "auto_approve"))
        return Case(key, name, target, values, "args", rung, why, content={"call": call})

    def case(self, state: State, key: str) -> Case:
        ruled, calls = state.proposal(key).rulings[0], Calls.of(state)
        earlier = calls.views[: calls.places[key]]
        return self.case_of(key, ruled.view(GuardRuled).call, state.actor.for_rules(), state.started.input, earlier)

    def example(self, on: str, values: dict[str, Any]) -> Case:
        tool, args = values.get("tool", on), values.get("args", {})
        needed = "command" if tool == "shell" else "path" if tool in FILE_TOOLS else None
        if tool == GUARD:
            raise InputError("name the tool that the case calls, as in tool: shell")
        if needed and (not isinstance(args.get(needed), str) or "\0" in args[needed]):
            raise InputError(f"a case on {tool} needs args.{needed}, as text")
        call = self.bounds.call(tool, args, [args["path"]] if tool in FILE_TOOLS else [])
        given, calls = {"host": ""} | values.get("input", {}), values.get("run", {}).get("calls", [])
        return self.case_of("example", call, values["actor"], given, calls)


def call_of(tool: Tool, args: dict[str, Any]) -> dict[str, Any]:
    """A call of a tool whose contract the harness knows."""
    return {"tool": tool.name, "args": args, "start": tool.start}


class Calls:
    """A session's calls as `run.calls` has them. It reads each event once."""

    def __init__(self) -> None:
        self.views: list[dict[str, Any]] = []
        self.places: dict[str, int] = {}
        self._seen = 0

    @classmethod
    def of(cls, state: State) -> "Calls":
        calls: Calls = state.derived.setdefault(cls, cls())
        for event in state.events[calls._seen :]:
            if (
                isinstance(event, Ruled)
                and event.proposal not in calls.places
                and (call := event.view(GuardRuled).call)
            ):
                calls.places[event.proposal] = len(calls.views)
                calls.views.append({"tool": call["tool"], "args": call["args"], "status": "pending"})
            elif isinstance(event, Acted | Returned) and (key := event.proposal) in calls.places:
                otherwise = "failed" if isinstance(event, Acted) else "rejected"
                calls.views[calls.places[key]]["status"] = _STATUSES.get(event.outcome, otherwise)
        calls._seen = len(state.events)
        return calls
