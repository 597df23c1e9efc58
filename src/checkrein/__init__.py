"""The model proposes; code, policy and people decide."""

# Names are imported on first use, so that the command line starts without the heavy libraries.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from checkrein.audit.caps import Cap
    from checkrein.audit.doctor import Checkup
    from checkrein.audit.policy_testing import CaseResult, Change, PolicyTest, Replay
    from checkrein.audit.record_types import (
        AuditRecord,
        Checkpoint,
        LogEntry,
        MemberRun,
        PersonAnswer,
        ScriptCall,
        ScriptLine,
        VerificationFinding,
    )
    from checkrein.audit.records import Cost
    from checkrein.audit.report import Fault, GateRecord, Overrides, Report, RuleRecord
    from checkrein.audit.verification import Verification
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
    from checkrein.core.events import Environment, FiredRule, TokenCounts
    from checkrein.core.findings import CheckReport, Evidence, Finding, GateResult, Proof, ProofReport, Trial
    from checkrein.core.money import Tokens
    from checkrein.core.results import (
        AgentResult,
        Approval,
        ApprovalDetail,
        Availability,
        CallSummary,
        Decision,
        Result,
        Suggestion,
        TaskSummary,
        TeamResult,
    )
    from checkrein.core.status import WaitInfo
    from checkrein.core.waits import Wait
    from checkrein.harness import Harness
    from checkrein.kernel.tokens import Token

__all__ = [
    "Actor",
    "AgentResult",
    "Approval",
    "ApprovalDetail",
    "AuditRecord",
    "Availability",
    "CallSummary",
    "Cap",
    "CaseResult",
    "Change",
    "CheckReport",
    "Checkpoint",
    "CheckreinError",
    "Checkup",
    "Config",
    "ConfigError",
    "Conflict",
    "Context",
    "Cost",
    "Decision",
    "Environment",
    "Evidence",
    "Fault",
    "Finding",
    "FiredRule",
    "GateRecord",
    "GateResult",
    "Harness",
    "InputError",
    "LogEntry",
    "MemberRun",
    "NotAllowed",
    "Overrides",
    "PersonAnswer",
    "PolicyTest",
    "Proof",
    "ProofReport",
    "Replay",
    "Report",
    "Result",
    "RuleRecord",
    "ScriptCall",
    "ScriptLine",
    "StoreError",
    "Suggestion",
    "TaskSummary",
    "TeamResult",
    "Token",
    "TokenCounts",
    "Tokens",
    "Trial",
    "Verification",
    "VerificationFinding",
    "Wait",
    "WaitInfo",
    "console_app",
    "tool",
]
_HOMES = (
    "core.errors",
    "core.actors",
    "config.tools",
    "core.money",
    "core.status",
    "core.events",
    "core.waits",
    "core.results",
    "core.findings",
    "config",
    "console",
    "harness",
    "audit.record_types",
    "audit.caps",
    "audit.doctor",
    "audit.policy_testing",
    "audit.records",
    "audit.report",
    "audit.verification",
    "kernel.tokens",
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
