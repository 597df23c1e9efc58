"""The settings of a project, as one typed class for each table of `checkrein.toml`."""

from checkrein.config.agents import AgentConfig, McpConfig, ToolConfig
from checkrein.config.fields import Rate, name_of
from checkrein.config.flows import ApprovalConfig, CapabilityConfig, Caps, DecisionConfig, FlowConfig, Limits
from checkrein.config.gates import CheckConfig, Defect, GateConfig, HumanGateConfig, JudgeGateConfig, PythonGateConfig
from checkrein.config.project import Allow, Budget, Config, ModelConfig, PriceConfig, Rule
from checkrein.config.sandbox import SandboxConfig
from checkrein.config.teams import MemberConfig, RoleConfig, TeamConfig

__all__ = [
    "AgentConfig",
    "Allow",
    "ApprovalConfig",
    "Budget",
    "CapabilityConfig",
    "Caps",
    "CheckConfig",
    "Config",
    "DecisionConfig",
    "Defect",
    "FlowConfig",
    "GateConfig",
    "HumanGateConfig",
    "JudgeGateConfig",
    "Limits",
    "McpConfig",
    "MemberConfig",
    "ModelConfig",
    "PriceConfig",
    "PythonGateConfig",
    "Rate",
    "RoleConfig",
    "Rule",
    "SandboxConfig",
    "TeamConfig",
    "ToolConfig",
    "name_of",
]
