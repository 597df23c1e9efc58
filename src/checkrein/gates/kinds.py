"""From a `[gates]` table to its gates."""

from importlib import import_module

from checkrein.config import Config
from checkrein.files.code import Sources
from checkrein.files.config import blame
from checkrein.gates.gate import Gates


def load_gates(config: Config, sources: Sources) -> Gates:
    """The kind `site` is the class `SiteGate` in the module `site`, which is imported only if it is used."""
    gates = {}
    for name, gate in config.gates.items():
        kind = getattr(import_module(f"checkrein.gates.{gate.kind}"), f"{gate.kind.title()}Gate")
        with blame(f"gates.{name}"):
            gates[name] = kind(name, gate, sources)
    return gates
