"""Gates for work that an agent wrote: those that may look at it, as they were set when the run began."""

from typing import Any

from checkrein.config import Config
from checkrein.core.errors import ConfigError
from checkrein.core.secrets import holds_a_mask
from checkrein.core.values import dumps
from checkrein.files.code import Sources
from checkrein.gates.gate import Gates
from checkrein.gates.kinds import load_gates
from checkrein.gates.runner import with_needs
from checkrein.kernel.kernel import Kernel


def fit_for_a_workspace(gates: Gates, required: list[str]) -> Gates:
    """Leaves out the gates that could run an agent's files outside the sandbox, as a browser runs a page's scripts."""
    fit = {
        name: gate
        for name, gate in gates.items()
        if all(gates[need].safe_on_agent_work for need in with_needs(gates, [name]))
    }
    if unfit := [name for name in required if name not in fit]:
        raise ConfigError(
            f'the gate "{unfit[0]}" could run what an agent wrote, outside the sandbox; '
            "leave it to checkrein check, once a person has read the change"
        )
    return fit


def settings(gates: Gates) -> dict[str, Any]:
    return {
        name: {"kind": gate.config.kind}
        | gate.config.model_dump(mode="json", exclude={"defects"}, exclude_defaults=True)
        for name, gate in gates.items()
    }


def thaw(then: dict[str, Any], gates: Gates, kernel: Kernel, sources: Sources) -> Gates:
    now = kernel.secrets.scrub(settings(gates))
    if not (changed := {name: was for name, was in then.items() if now.get(name) != was}):
        return {name: gates[name] for name in then}
    if holds_a_mask(dumps(changed)):
        raise ConfigError(f"{', '.join(changed)} changed since the run began, and held a secret; put that back")
    known = kernel.config
    old = Config.model_validate({"models": known.models, "groups": known.groups, "gates": then})
    rebuilt = load_gates(old.model_copy(update={"gates": {name: old.gates[name] for name in changed}}), sources)
    return {name: rebuilt.get(name) or gates[name] for name in then}
