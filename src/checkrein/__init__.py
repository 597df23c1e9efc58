"""The model proposes; code, policy and people decide."""

# Names are imported on first use, so that the command line starts without the heavy libraries.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from checkrein.config import Config
    from checkrein.config.tools import Context, tool
    from checkrein.console import console_app
    from checkrein.core.actors import Actor
    from checkrein.core.errors import (
        CheckreinError,
        ConfigError,
        Conflict,
        InputError,
        NotAllowed,
        StoreError,
    )
    from checkrein.core.findings import CheckReport, Evidence
    from checkrein.core.results import (
        AgentResult,
        Approval,
        ApprovalDetail,
        Availability,
        Decision,
        Result,
        Suggestion,
        TeamResult,
    )
    from checkrein.core.waits import Wait
    from checkrein.harness import Harness

__all__ = [
    "Actor",
    "AgentResult",
    "Approval",
    "ApprovalDetail",
    "Availability",
    "CheckReport",
    "CheckreinError",
    "Config",
    "ConfigError",
    "Conflict",
    "Context",
    "Decision",
    "Evidence",
    "Harness",
    "InputError",
    "NotAllowed",
    "Result",
    "StoreError",
    "Suggestion",
    "TeamResult",
    "Wait",
    "console_app",
    "tool",
]
_HOMES = (
    "core.errors",
    "core.actors",
    "config.tools",
    "core.waits",
    "core.results",
    "core.findings",
    "config",
    "console",
    "harness",
)

if not TYPE_CHECKING:

    def __getattr__(name):
        from importlib import import_module

        for home in _HOMES if name in __all__ else ():
            if found := getattr(import_module(f"checkrein.{home}"), name, None):
                globals()[name] = found
                return found
        raise AttributeError(f"module 'checkrein' has no attribute {name!r}")

    def __dir__():
        return __all__
