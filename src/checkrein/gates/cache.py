"""Finds a gate's earlier result for the same inputs.

Results come from the signed journal, so a pass cannot be planted in a file.
"""

import json
import platform
from functools import cache, partial
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path

from checkrein.config import GateConfig, HumanGateConfig, JudgeGateConfig
from checkrein.core.errors import CheckreinError
from checkrein.core.events import Checked
from checkrein.core.plugins import GATES
from checkrein.files.globs import Globs, digests
from checkrein.gates.environment import counts_here
from checkrein.gates.gate import Gate, GateContext
from checkrein.journal import queries
from checkrein.kernel.run import Run
from checkrein.kernel.threads import call_blocking


@cache
def _release() -> str:
    return version("checkrein")


async def key(gate: Gate[GateConfig], context: GateContext) -> str | None:
    """Stands for a gate's settings and the bytes of its inputs. None where its result must not be kept."""
    # An agent's claim is part of what is checked, and the agent has had its hands on the world.
    if not gate.inputs() or context.proving or context.sandbox or context.evidence.goal is not None:
        return None
    try:
        found, definition = await call_blocking(lambda: (digests(context.root, _files(gate, context)), _code(gate)))
    except OSError:
        return None
    if not found:
        return None
    settings = gate.config.model_dump(mode="json", exclude={"defects"})
    if isinstance(gate.config, JudgeGateConfig):
        settings["model"] = context.run.kernel.config.models[gate.config.model].model_dump(mode="json")
    # Another release may judge differently, but a person's sign-off on the same bytes outlasts an upgrade.
    release = "0.1.0" if isinstance(gate.config, HumanGateConfig) else _release()
    parts = [gate.name, settings, definition, counts_here(gate.config), release, platform.system(), found]
    return context.run.kernel.journal.blind(sha256(json.dumps(parts).encode()).hexdigest())


def _code(gate: Gate[GateConfig]) -> object:
    """Another release of a plugin may judge differently."""
    if (plugin := GATES.installed(gate.config.kind)) is None:
        return gate.definition()
    return [gate.definition(), plugin.version, digests(Path(), sorted(map(str, plugin.files())))]


def _files(gate: Gate[GateConfig], context: GateContext) -> list[str]:
    return sorted({path for globs in gate.inputs() for path in Globs(globs).files(context.root)})


async def find(context: GateContext, key: str) -> Checked | None:
    """The latest result under this key, unless it was pruned or its screenshots are gone."""
    kernel = context.run.kernel
    try:
        run = await kernel.query(queries.checked_in, key)
        state = (await Run.load(kernel, run)).state if run else None
    except CheckreinError:
        return None
    for event in reversed(state.events) if state and not state.pruned else ():
        if not isinstance(event, Checked) or event.inputs != key:
            continue
        if await call_blocking(partial(all, ((context.root / path).exists() for path in event.screenshots))):
            return event
    return None
