"""What a package imports to add a gate kind, a toolset or a hook host. A rule function needs nothing from here."""

from importlib import import_module
from typing import TYPE_CHECKING

# Names are imported on first use, so that a hook host loads without the heavy libraries.
if TYPE_CHECKING:
    from checkrein.config.gates import GateConfig
    from checkrein.config.plugins import ToolsetConfig
    from checkrein.config.tools import ToolError
    from checkrein.core.findings import Finding, GateBroken, Outcome
    from checkrein.core.plugins import PluginError
    from checkrein.gates.gate import Gate, GateContext, GateCost
    from checkrein.hosts.adapters.base import HookAnswer, HookMessage, HookSettings, HostAdapter, Moment
    from checkrein.sandbox import Finished
    from checkrein.tools.plugin_toolset import Toolset

__all__ = [
    "Finding",
    "Finished",
    "Gate",
    "GateBroken",
    "GateConfig",
    "GateContext",
    "GateCost",
    "HookAnswer",
    "HookMessage",
    "HookSettings",
    "HostAdapter",
    "Moment",
    "Outcome",
    "PluginError",
    "ToolError",
    "Toolset",
    "ToolsetConfig",
]
_MODULES = {
    "config.gates": ("GateConfig",),
    "config.plugins": ("ToolsetConfig",),
    "config.tools": ("ToolError",),
    "core.findings": ("Finding", "GateBroken", "Outcome"),
    "core.plugins": ("PluginError",),
    "gates.gate": ("Gate", "GateContext", "GateCost"),
    "hosts.adapters.base": ("HookAnswer", "HookMessage", "HookSettings", "HostAdapter", "Moment"),
    "sandbox": ("Finished",),
    "tools.plugin_toolset": ("Toolset",),
}

if not TYPE_CHECKING:

    def __getattr__(name):
        for module, names in _MODULES.items():
            if name in names:
                return getattr(import_module(f"checkrein.{module}"), name)
        raise AttributeError(f"module 'checkrein.plugins' has no attribute {name!r}")

    def __dir__():
        return __all__
