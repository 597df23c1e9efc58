"""The settings of a project, as one typed class for each table of `checkrein.toml`."""

from checkrein.config.agents import AgentConfig, AgentLimits, McpConfig, ToolConfig
from checkrein.config.browser import BrowserConfig, LoginConfig, LoginStep
from checkrein.config.fields import Rate, name_of
from checkrein.config.flows import ApprovalConfig, CapabilityConfig, Caps, DecisionConfig, FlowConfig, Limits, Promises
from checkrein.config.gates import (
    CheckConfig,
    CommandGateConfig,
    ContractGateConfig,
    Defect,
    GateConfig,
    HumanGateConfig,
    JudgeGateConfig,
    PythonGateConfig,
    QuotesGateConfig,
)
from checkrein.config.guard import GuardConfig, GuardLimits
from checkrein.config.lighthouse_gate import LighthouseFloors, LighthouseGateConfig
from checkrein.config.models import ModelConfig, PriceConfig
from checkrein.config.project import (
    Allow,
    AuditConfig,
    Budget,
    Config,
    Invariant,
    LookupConfig,
    Quota,
    Rule,
    SecretConfig,
)
from checkrein.config.sandbox import SandboxConfig
from checkrein.config.sign_in import SignInConfig
from checkrein.config.site_gate import DisplayedCount, SiteGateConfig
from checkrein.config.teams import MemberConfig, RoleConfig, TeamConfig, TeamLimits, TeamModels
from checkrein.config.temporal import TemporalConfig, TlsConfig
from checkrein.config.webhooks import Topic, WebhookConfig

__all__ = [
    "AgentConfig",
    "AgentLimits",
    "Allow",
    "ApprovalConfig",
    "AuditConfig",
    "BrowserConfig",
    "Budget",
    "CapabilityConfig",
    "Caps",
    "CheckConfig",
    "CommandGateConfig",
    "Config",
    "ContractGateConfig",
    "DecisionConfig",
    "Defect",
    "DisplayedCount",
    "FlowConfig",
    "GateConfig",
    "GuardConfig",
    "GuardLimits",
    "HumanGateConfig",
    "Invariant",
    "JudgeGateConfig",
    "LighthouseFloors",
    "LighthouseGateConfig",
    "Limits",
    "LoginConfig",
    "LoginStep",
    "LookupConfig",
    "McpConfig",
    "MemberConfig",
    "ModelConfig",
    "PriceConfig",
    "Promises",
    "PythonGateConfig",
    "Quota",
    "QuotesGateConfig",
    "Rate",
    "RoleConfig",
    "Rule",
    "SandboxConfig",
    "SecretConfig",
    "SignInConfig",
    "SiteGateConfig",
    "TeamConfig",
    "TeamLimits",
    "TeamModels",
    "TemporalConfig",
    "TlsConfig",
    "ToolConfig",
    "Topic",
    "WebhookConfig",
    "name_of",
]
