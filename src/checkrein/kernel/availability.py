"""Whether a flow would reach its model now, so that a host can hide its button. It calls nothing."""

from checkrein.core.actors import Actor
from checkrein.core.errors import CheckreinError
from checkrein.core.money import to_nanos
from checkrein.core.status import Stop
from checkrein.journal import balances, queries
from checkrein.kernel import budget
from checkrein.kernel.ask import FRAMING_TOKENS, require_price
from checkrein.kernel.flow import Flow
from checkrein.kernel.kernel import Kernel
from checkrein.kernel.switch import why_off
from checkrein.models import readiness


async def why_unavailable(kernel: Kernel, flow: Flow, actor: Actor | None) -> str | None:
    try:
        stop = await _obstacle(kernel, flow, actor)
    except CheckreinError as error:
        return str(kernel.secrets.scrub(str(error)))
    return stop.reason if stop else None


async def _obstacle(kernel: Kernel, flow: Flow, actor: Actor | None) -> Stop | None:
    config = kernel.config.flows[flow.name]
    switches, models = await kernel.query(queries.switches), kernel.config.model_chain(config.model)
    name = next((model for model in models if model not in switches), models[0])
    if off := why_off(kernel, switches, flow.name, name):
        return off
    for model in models:
        require_price(kernel, config.limits, model)
        await readiness(kernel.models[model], kernel.config.models[model], kernel.config.root)
    if price := kernel.models[name].price:
        least = price.worst(FRAMING_TOKENS, kernel.config.models[name].max_output_tokens)
        accounts = budget.shared_accounts(kernel, flow.name, config.limits, actor.tenant if actor else None)
        if config.limits.usd is not None:
            accounts.append(balances.Account("", to_nanos(config.limits.usd), f"limits.usd of {flow.name}"))
        for account in accounts if least else ():
            if (
                account.cap is not None
                and (spent := await kernel.query(balances.spent, account.id)) + least > account.cap
            ):
                return budget.over_limit(balances.Shortfall(account, spent, False), least)
    if actor is None or (rate := config.limits.rate) is None:
        return None
    at_rate = await kernel.query(budget.is_at_rate, kernel, flow.name, actor, rate)
    return budget.over_rate(flow.name, actor, rate) if at_rate else None
