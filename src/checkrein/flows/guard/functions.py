"""A plain function behind the harness, for another framework to call as a tool."""

import asyncio
import inspect
import os
from collections.abc import Callable
from dataclasses import replace
from functools import update_wrapper
from typing import Any
from weakref import WeakValueDictionary

from checkrein.config.tools import Context
from checkrein.core.actors import Actor
from checkrein.core.errors import ConfigError
from checkrein.core.values import to_value
from checkrein.flows.guard.approvals import Host, Verdict
from checkrein.flows.guard.caller import ToolCaller, format_no_result, target_of
from checkrein.flows.guard.flow import CODING_TOOLS
from checkrein.flows.guard.session import GuardSession
from checkrein.flows.project import Project
from checkrein.kernel.functions import signature_of
from checkrein.kernel.threads import background_loop, blocking, on_loop
from checkrein.tools.toolbox import Toolbox

HOST = "function"


class GuardedFunctions:
    """Wraps functions for `Harness.guard`.

    A session is used on the background loop alone, whatever threads and loops its calls come from.
    """

    def __init__(self, project: Project) -> None:
        self._project = project
        self._toolbox = Toolbox(None, project.kernel.config, project.guard.sources)
        self._callers: WeakValueDictionary[tuple[object, ...], ToolCaller] = WeakValueDictionary()

    def guard(self, function: Callable[..., Any], actor: Actor, deps: Any, session: str | None) -> Callable[..., Any]:
        if not callable(function):
            raise ConfigError(f"guard takes a function, not {type(function).__name__}")
        tool = self._toolbox.python(function)
        if tool.name in CODING_TOOLS:
            raise ConfigError(f"rules on {tool.name} are about a coding agent's own tool; rename the function")
        self._project.agents.check_rules({}, [target_of(self._project.guard, tool)])
        whole, fields = signature_of(function), tool.contract.fields
        signature = whole.replace(parameters=[given for name, given in whole.parameters.items() if name in fields])
        by_process: dict[int, ToolCaller] = {}

        async def call(args: Any, kwargs: Any, home: asyncio.AbstractEventLoop | None = None) -> Any:
            if (process := os.getpid()) not in by_process:
                by_process[process] = self._caller(actor, session)
            caller = by_process[process]
            try:
                written = to_value(dict(zip(fields, args, strict=len(args) > len(fields))) | kwargs)
            except ValueError as error:
                why = f"it takes {len(fields)} at most" if len(args) > len(fields) else error
                return format_no_result(tool.name, await caller.refuse(tool.name, {}, f"bad arguments: {why}"))

            async def effect(context: Context, checked: dict[str, Any]) -> Any:
                async def job() -> Any:
                    assert tool.call is not None
                    return await tool.call(replace(context, deps=deps), checked)

                return await (on_loop(home, job()) if home else job())

            end = await caller.call(tool, written, effect, caller.deadline(), host=Host(deps, home))
            return (
                format_no_result(tool.name, end)
                if isinstance(end, Verdict) or end.problem or not end.has_value
                else end.value
            )

        async def awaited(*args: Any, **kwargs: Any) -> Any:
            return await on_loop(background_loop(), call(args, kwargs, asyncio.get_running_loop()))

        def plain(*args: Any, **kwargs: Any) -> Any:
            return blocking(call)(args, kwargs)

        is_async = any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))
        original = getattr(function, "func", function)
        guarded: Any = update_wrapper(awaited if is_async else plain, original, updated=())
        guarded.__name__, guarded.__signature__ = tool.name, signature
        guarded.__annotations__ = {name: given.annotation for name, given in signature.parameters.items()}
        if signature.return_annotation is not signature.empty:
            guarded.__annotations__["return"] = signature.return_annotation
        return guarded  # type: ignore[no-any-return]

    def _caller(self, actor: Actor, session: str | None) -> ToolCaller:
        key = (os.getpid(), session, actor.id, actor.tenant, *sorted(actor.groups))
        if (caller := self._callers.get(key)) is None:
            caller = self._callers[key] = ToolCaller(
                GuardSession(self._project.kernel, self._project.guard, HOST, session, actor)
            )
        return caller
