"""The configurations that an eval runs, each as a project on the eval's own journal."""

from copy import copy
from dataclasses import replace
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

from checkrein.config import Config, JudgeGateConfig, ModelConfig
from checkrein.config.flows import Promises
from checkrein.config.project import Budget
from checkrein.core.errors import InputError, hint
from checkrein.evals.cases import EvalCase, EvalFile, judge_name
from checkrein.evals.folder import EvalFolder
from checkrein.files.config import file_of
from checkrein.flows.chat.log import ChatLogs
from checkrein.flows.project import Project
from checkrein.harness import Harness, project_of
from checkrein.journal import queries
from checkrein.journal.store import new_run_id
from checkrein.kernel.eval_mode import EvalMode

NO_RULES = "no-rules"
DEFAULT_USD = Decimal(5)


class Variant(NamedTuple):
    """One side of a comparison, or the only one."""

    label: str
    config: Config
    source: Project
    """The project that it was made from, whose switches hold."""


def variants_of(project: Project, model: str | None, against: str | None) -> list[Variant]:
    config = project.kernel.config
    first = Variant(model or "as configured", _with_model(config, model) if model else config, project)
    if against is None:
        return [first]
    if against == NO_RULES:
        bare = _with_flows(first.config, promises=Promises()).model_copy(update={"rules": [], "quotas": []})
        return [first, Variant(against, bare, project)]
    if not against.startswith("scripted:") and file_of(Path(against)).suffix.lower() in (".toml", ".py"):
        other = project_of(Harness.load(against))
        return [first, Variant(against, other.kernel.config, other)]
    return [first, Variant(against, _with_model(config, against), project)]


def _with_flows(config: Config, **settings: Any) -> Config:
    """With these settings on every flow that an eval can run. A function works one out from the flow."""
    return config.model_copy(
        update={
            section: {
                name: flow.model_copy(update={key: to(flow) if callable(to) else to for key, to in settings.items()})
                for name, flow in getattr(config, section).items()
            }
            for section in ("decisions", "capabilities", "agents")
        }
    )


def _with_model(config: Config, model: str) -> Config:
    """Judges keep their own."""
    if model in config.models:
        return _with_flows(config, model=model)
    if ":" not in model:
        raise InputError(f'there is no model named "{model}"; {hint(model, config.models)}')
    name = "under-eval"
    return _with_flows(config.model_copy(update={"models": config.models | {name: ModelConfig(use=model)}}), model=name)


def default_cap(config: Config) -> Decimal:
    return min(cap for cap in (DEFAULT_USD, config.budget.usd_per_day, config.budget.usd_per_month) if cap is not None)


def with_judges(variant: Variant, file: EvalFile) -> Variant:
    """Each claim becomes a gate."""
    config, judges = variant.config, {}
    if file.judge and file.judge not in config.models:
        raise InputError(f'judge: there is no model named "{file.judge}"; {hint(file.judge, config.models)}')
    for case in file.cases:
        if claim := case.expect.judge:
            model = file.judge or variant.source.flows[case.on].config.model
            judges[judge_name(claim)] = JudgeGateConfig(model=model, claim=claim)
    return variant._replace(config=config.model_copy(update={"gates": config.gates | judges}))


def on_journal(variant: Variant, home: Project, folder: EvalFolder, usd: Decimal | None) -> Project:
    """The eval's cap takes the place of every limit that adds up across runs, which would tie trials together."""
    shared = dict.fromkeys(("rate", "usd_per_day", "usd_per_month"))
    config = _with_flows(variant.config, limits=lambda flow: flow.limits.model_copy(update=shared))
    config = config.model_copy(update={"webhooks": {}, "budget": Budget(usd_per_month=usd)})
    project, kernels = Project(config, home.kernel.clock, folder.path), {home.kernel, variant.source.kernel}
    project.kernel.eval_mode = EvalMode(
        lambda: {name: off for one in kernels for name, off in queries.switches(one.journal.database).items()},
        lambda: [path for one in kernels for path in one.private],
    )
    return project


def for_reading(home: Project, folder: EvalFolder) -> Project:
    """Whatever a person approves there is not performed, and no model that costs money is called."""
    return on_journal(Variant("", home.kernel.config, home), home, folder, Decimal(0))


def for_trial(project: Project, file: EvalFile, case: EvalCase) -> Project:
    """It shares the models and the journal, which must be open."""
    mode = project.kernel.eval_mode
    assert mode is not None
    own = copy(project)
    own.kernel = replace(
        project.kernel, eval_mode=replace(mode, trial=new_run_id(), perform=file.perform, results=case.results)
    )
    own.chat_logs = ChatLogs(own.kernel)
    return own
