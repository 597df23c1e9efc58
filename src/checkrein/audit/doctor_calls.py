"""`doctor --call`: tries each model, and says what works and what to change."""

import asyncio
from collections.abc import Iterator

from checkrein.audit.doctor import Checkup
from checkrein.config import Config
from checkrein.config.gates import JudgeGateConfig
from checkrein.core.actors import Actor
from checkrein.core.errors import CheckreinError
from checkrein.core.events import Answered
from checkrein.core.money import to_usd
from checkrein.core.state import State
from checkrein.flows.model_trial import CONTRACT, RESULT, TOOL, ModelTrial
from checkrein.kernel.kernel import Kernel
from checkrein.models import key_variables
from checkrein.models.actions import uses_actions
from checkrein.models.hosted.endpoints import Endpoint
from checkrein.models.limits import TokenLimits

_NO_NATIVE_TOOLS = "if the server has no tool calls, set native_tools = false"


async def try_models(kernel: Kernel, actor: Actor) -> list[Checkup]:
    """A script is no model, and knows only its own lines."""
    models = kernel.config.models
    real = [
        name for name, one in models.items() if not callable(one.use) and Endpoint(name, one).provider != "scripted"
    ]
    return [
        checkup for found in await asyncio.gather(*(_try(kernel, actor, name) for name in real)) for checkup in found
    ]


async def _try(kernel: Kernel, actor: Actor, name: str) -> list[Checkup]:
    without_tools, with_tools = (name in users for users in _models_in_use(kernel.config))
    try:
        state = await ModelTrial(name, contract_alone=without_tools).run(kernel, actor)
    except CheckreinError as error:
        return [Checkup(check=f"models.{name}.call", status="problem", message=kernel.secrets.scrub(str(error)))]
    found = list(_findings(kernel.config, name, state, await kernel.token_limits(name)))
    for checkup in found:
        if checkup.check.endswith(".tools") and checkup.status == "problem" and without_tools and not with_tools:
            checkup.status, checkup.message = "note", f"{checkup.message} (no flow gives it tools)"
    return found


def _models_in_use(config: Config) -> tuple[set[str], set[str]]:
    """Those that are asked without tools, and those that are asked with them."""
    judges = [gate for gate in config.gates.values() if isinstance(gate, JudgeGateConfig)]
    plain = [flow.model for name, flow in config.flows.items() if name not in config.agents]
    agents = [one.model for one in config.agents.values()]
    agents += [name for team in config.teams.values() for name in (team.models.light, team.models.heavy)]
    plain += [judge.model for judge in judges]
    return _with_fallbacks(config, plain), _with_fallbacks(config, agents)


def _with_fallbacks(config: Config, models: list[str]) -> set[str]:
    return {name for first in models for name in config.model_chain(first)}


def _findings(config: Config, name: str, state: State, limits: TokenLimits) -> Iterator[Checkup]:
    def problem(part: str, message: str) -> Checkup:
        return Checkup(check=f"models.{name}.{part}", status="problem", message=message)

    def works(part: str, message: str) -> Checkup:
        return Checkup(check=f"models.{name}.{part}", message=message)

    last = {step: attempts[-1] for step, attempts in state.answers.items()}
    replied = [answered for answered in last.values() if answered.outcome in ("ok", "invalid")]
    failed = next((answered for answered in last.values() if answered not in replied), None)
    if replied:
        seconds = sum(answered.duration_ms or 0 for answered in replied) / 1000
        cost = "at an unknown price" if state.cost is None else f"for ${to_usd(state.cost)}"
        allowed = state.asked[replied[-1].call].max_output_tokens
        room = f"answers of up to {allowed:,} tokens, in a window taken to hold {limits.window:,}"
        yield works("call", f"{seconds:.1f} s {cost}, as run {state.run}; {room}")
    if failed:
        with_tools = replied and failed.outcome == "failed" and not failed.cause
        advice = _NO_NATIVE_TOOLS if with_tools else _advice(config, name, failed)
        yield problem("tools" if with_tools else "call", f"{failed.problem.removesuffix('.')}; {advice}")
    elif state.stopped and state.status != "done":
        yield problem("call", state.stopped.reason)
    if (called := last.get(TOOL)) in replied and called is not None:
        if not called.calls or called.calls[0][1] != "count_stock":
            advice = "use a larger model" if uses_actions(config.models[name]) else _NO_NATIVE_TOOLS
            yield problem("tools", f"it did not call the tool that it was told to; {advice}")
        elif last.get(RESULT) in replied:
            yield works("tools", "it called a tool, and took its result")
    if answers := [last[step] for step in (CONTRACT, RESULT) if last.get(step) in replied and not last[step].calls]:
        if bad := next((answered for answered in answers if answered.outcome != "ok"), None):
            yield problem(
                "contract", f"its answer did not fit: {bad.problem}; try native_tools = false, or another model"
            )
        else:
            yield works("contract", "its answer fitted the contract")
    if name in state.output_refused and replied:
        message = f"the provider refused the default; set max_output_tokens = {allowed} to save a request in each run"
        yield Checkup(check=f"models.{name}.max_output_tokens", status="note", message=message)
    if any(answered.tokens is None for answered in replied):
        message = "the provider reports no token counts, so each call is charged at its worst case"
        yield Checkup(check=f"models.{name}.usage", status="note", message=message)


def _advice(config: Config, name: str, failed: Answered) -> str:
    keys = " or ".join(key_variables(config.models[name])[:2])
    match failed.cause or failed.outcome:
        case "denied":
            return f"check the key in {keys}, and that it may use this model" if keys else "name a key in api_key_env"
        case "quota":
            return "add credit to the account, or raise its spending limit"
        case "cut_off":
            return 'raise max_output_tokens, or set settings = { thinking = "low" }'
        case "timeout":
            return "raise timeout, or lower the model's thinking"
        case "unavailable":
            return "check base_url and that the server is up, or try again later"
        case "context":
            return "lower max_output_tokens, or give the server a larger window"
    if failed.problem.startswith("HTTP 404"):
        return "check the model's name in use, and the path in base_url, which often ends in /v1"
    return "check use, base_url and settings"
