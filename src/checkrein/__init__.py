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
    from checkrein.config import (
        AgentConfig,
        AgentLimits,
        Allow,
        AuditConfig,
        BrowserConfig,
        Budget,
        CapabilityConfig,
        Caps,
        CheckConfig,
        CommandGateConfig,
        Config,
        ContractGateConfig,
        DecisionConfig,
        Defect,
        DisplayedCount,
        GuardConfig,
        GuardLimits,
        HumanGateConfig,
        JudgeGateConfig,
        LighthouseFloors,
        LighthouseGateConfig,
        Limits,
        LoginConfig,
        LoginStep,
        McpConfig,
        ModelConfig,
        PriceConfig,
        Promises,
        PythonGateConfig,
        QuotesGateConfig,
        Rate,
        RoleConfig,
        Rule,
        SandboxConfig,
        SecretConfig,
        SiteGateConfig,
        TeamConfig,
        TeamLimits,
        TeamModels,
        TemporalConfig,
        TlsConfig,
        ToolConfig,
        Topic,
        WebhookConfig,
    )
    from checkrein.config.tools import Context, tool
    from checkrein.console import console_app
    from checkrein.core.actors import Actor
    from checkrein.core.attachments import Attachment
    from checkrein.core.clock import Clock
    from checkrein.core.errors import (
        CheckreinError,
        ConfigError,
        Conflict,
        InputError,
        NotAllowed,
        StoreError,
    )
    from checkrein.core.events import Environment, FiredRule, GateStatus, ProofStatus, TokenCounts
    from checkrein.core.findings import (
        Call,
        CheckReport,
        Evidence,
        Finding,
        GateResult,
        Page,
        Proof,
        ProofReport,
        Trial,
    )
    from checkrein.core.ladder import Rung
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
    from checkrein.core.status import Status, WaitInfo
    from checkrein.core.waits import Wait
    from checkrein.harness import Harness
    from checkrein.kernel.tokens import Role, Token

__all__ = [
    "Actor",
    "AgentConfig",
    "AgentLimits",
    "AgentResult",
    "Allow",
    "Approval",
    "ApprovalDetail",
    "Attachment",
    "AuditConfig",
    "AuditRecord",
    "Availability",
    "BrowserConfig",
    "Budget",
    "Call",
    "CallSummary",
    "Cap",
    "CapabilityConfig",
    "Caps",
    "CaseResult",
    "Change",
    "CheckConfig",
    "CheckReport",
    "Checkpoint",
    "CheckreinError",
    "Checkup",
    "Clock",
    "CommandGateConfig",
    "Config",
    "ConfigError",
    "Conflict",
    "Context",
    "ContractGateConfig",
    "Cost",
    "Decision",
    "DecisionConfig",
    "Defect",
    "DisplayedCount",
    "Environment",
    "Evidence",
    "Fault",
    "Finding",
    "FiredRule",
    "GateRecord",
    "GateResult",
    "GateStatus",
    "GuardConfig",
    "GuardLimits",
    "Harness",
    "HumanGateConfig",
    "InputError",
    "JudgeGateConfig",
    "LighthouseFloors",
    "LighthouseGateConfig",
    "Limits",
    "LogEntry",
    "LoginConfig",
    "LoginStep",
    "McpConfig",
    "MemberRun",
    "ModelConfig",
    "NotAllowed",
    "Overrides",
    "Page",
    "PersonAnswer",
    "PolicyTest",
    "PriceConfig",
    "Promises",
    "Proof",
    "ProofReport",
    "ProofStatus",
    "PythonGateConfig",
    "QuotesGateConfig",
    "Rate",
    "Replay",
    "Report",
    "Result",
    "Role",
    "RoleConfig",
    "Rule",
    "RuleRecord",
    "Rung",
    "SandboxConfig",
    "ScriptCall",
    "ScriptLine",
    "SecretConfig",
    "SiteGateConfig",
    "Status",
    "StoreError",
    "Suggestion",
    "TaskSummary",
    "TeamConfig",
    "TeamLimits",
    "TeamModels",
    "TeamResult",
    "TemporalConfig",
    "TlsConfig",
    "Token",
    "TokenCounts",
    "Tokens",
    "ToolConfig",
    "Topic",
    "Trial",
    "Verification",
    "VerificationFinding",
    "Wait",
    "WaitInfo",
    "WebhookConfig",
    "console_app",
    "tool",
]
# Searched in this order, so the lighter modules come first.
_HOMES = (
    "core.errors",
    "core.actors",
    "core.clock",
    "core.ladder",
    "config.tools",
    "core.money",
    "core.status",
    "core.events",
    "core.waits",
    "core.results",
    "core.findings",
    "config",
    "core.attachments",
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
