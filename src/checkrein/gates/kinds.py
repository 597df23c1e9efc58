"""Makes the gates of a `[gates]` table, each by the plugin that its `kind` names."""

from typing import Any

from checkrein.config import Config, GateConfig
from checkrein.core.errors import CheckreinError, format_error
from checkrein.core.plugins import GATES
from checkrein.files.code import Sources
from checkrein.files.config import blame
from checkrein.gates.gate import Gate, Gates


def load_gates(config: Config, sources: Sources) -> Gates:
    """A kind is imported only if it is used."""
    gates = {}
    for name, settings in config.gates.items():
        with blame(f"gates.{name}"):
            gates[name] = _load(name, settings, sources)
    return gates


def _load(name: str, settings: GateConfig, sources: Sources) -> Gate[GateConfig]:
    plugin = GATES.get(settings.kind)
    kind: type[Gate[Any]] = plugin.load_class(Gate)  # type: ignore[type-abstract]
    sources.files |= plugin.files()
    try:
        return kind(name, settings, sources)
    except CheckreinError:
        raise
    except Exception as error:
        raise plugin.error(f"could not be set up: {format_error(error)}") from error
