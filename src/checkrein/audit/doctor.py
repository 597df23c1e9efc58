"""Checks what a loaded project still needs from its machine. Nothing is fetched, and no model is called."""

import asyncio
import os
import shlex
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from checkrein import sandbox
from checkrein.config import TeamConfig
from checkrein.config.gates import CommandGateConfig
from checkrein.core import plugins
from checkrein.core.dotenv import dotenv_advice
from checkrein.core.errors import CheckreinError, ConfigError
from checkrein.core.results import Printable
from checkrein.flows.project import Project
from checkrein.flows.team.repo import starting_point
from checkrein.gates.runner import with_needs
from checkrein.journal import keys, outbox, queries
from checkrein.kernel.ask import require_price
from checkrein.kernel.kernel import Kernel
from checkrein.kernel.switch import stopped_by
from checkrein.kernel.webhook_request import WebhookEndpoint
from checkrein.models import readiness
from checkrein.models.limits import assumes_ollamas_window, window_advice
from checkrein.shell import read_line
from checkrein.tools import mcp

if TYPE_CHECKING:
    from checkrein.flows.team.flow import TeamFlow


@dataclass(kw_only=True)
class Checkup(Printable):
    """The result of one of the doctor's checks."""

    check: str
    status: Literal["ok", "note", "problem"] = "ok"
    message: str = ""


async def examine(project: Project) -> list[Checkup]:
    kernel, config = project.kernel, project.kernel.config
    counts = f"flows: {len(project.flows)}, rules: {len(config.rules)}, allow entries: {len(config.allow)}"
    found = [Checkup(check="configuration", message=counts)]

    @contextmanager
    def checking(name: str) -> Iterator[Checkup]:
        found.append(checkup := Checkup(check=name))
        try:
            yield checkup
        except CheckreinError as error:
            checkup.status, checkup.message = "problem", kernel.secrets.scrub(str(error))

    with checking("journal") as checkup:
        async with kernel.transaction() as tx:
            queries.try_writing(tx)
        checkup.message, notes = await asyncio.to_thread(_check_journal, kernel)
        found += notes
    for name, model in config.models.items():
        with checking(f"models.{name}") as checkup:
            checkup.message = await readiness(kernel.models[name], model, config.root)
            for flow in config.flows.values():
                asked = [flow.model, flow.models.heavy] if isinstance(flow, TeamConfig) else [flow.model]
                if any(name in config.model_chain(first) for first in asked):
                    require_price(kernel, flow.limits, name)
            if kernel.models[name].price is None:
                checkup.status, checkup.message = "note", f"{checkup.message}; its price is unknown"
            if assumes_ollamas_window(model):
                checkup.status, checkup.message = "note", f"{checkup.message}; {window_advice(name, model)}"
    for group in plugins.GROUPS:
        for name in group.installed_names():
            with checking(f"plugins.{name}") as checkup:
                checkup.message = str(group.installed(name))
    for name, gate in project.gates.items():
        with checking(f"gates.{name}") as checkup:
            checkup.message = gate.readiness()
    teams, can_run = project.teams, False
    if teams or any(agent.toolbox.has_workspace for agent in project.agents.flows.values()):
        with checking("sandbox") as checkup:
            checkup.message, can_run = await sandbox.readiness(config.sandbox), True
            checkup.status = "note" if config.sandbox.run_without_a_sandbox else "ok"
    if teams:
        with checking("git") as checkup:
            if (git := shutil.which("git")) is None:
                raise ConfigError("a team needs git; install it, or put it on PATH")
            checkup.message = f"at {git}"
    for name, team in teams.items():
        with checking(f"teams.{name}.repo") as checkup:
            base = (await starting_point(config.root / team.config.repo)).base
            checkup.message = f"work would start from commit {base[:10]}, without what is uncommitted"
        if can_run:
            with checking(f"teams.{name}.programs") as checkup:
                await _look_for_programs(kernel, team, checkup)
    for name, server in config.mcp.items():
        with checking(f"mcp.{name}") as checkup:
            checkup.message = mcp.readiness(server, config.root, kernel.secrets)
    if config.browser:
        from checkrein.tools.browser.catalog import reads_only_labels

        with checking("browser") as checkup:
            from checkrein.tools.browser.checkup import readiness as browser_readiness

            checkup.message = await browser_readiness(config.browser, kernel)
        if by_label := reads_only_labels(config):
            advice = (
                f"{', '.join(by_label)} can only read a control's label and markup, and miss what a script sends; "
                """add a rule with on = "browser.request" and when = 'request.method != "GET"'"""
            )
            found.append(Checkup(check="browser.rules", status="note", message=advice))
    for name, webhook in config.webhooks.items():
        with checking(f"webhooks.{name}") as checkup:
            WebhookEndpoint(webhook, kernel.secrets)
            checkup.message = "every message has been sent"
            if backlog := (await asyncio.to_thread(lambda: outbox.backlog(kernel.journal.database))).get(name):
                checkup.status = "note"
                checkup.message = f"unsent: {backlog[0]:,}, of which tried: {backlog[1]:,}; serve or worker sends them"
    for name, secret in config.secrets.items():
        with checking(f"secrets.{name}") as checkup:
            checkup.message = kernel.secrets[name] and f"{secret.env} is set"
    switches = [flow.enabled_by for flow in config.flows.values() if flow.enabled_by]
    for variable in dict.fromkeys(["CHECKREIN_DB", "CHECKREIN_TEMPORAL", keys.VARIABLE, keys.FILE_VARIABLE, *switches]):
        if variable not in os.environ and (unloaded := dotenv_advice(variable, config.root)):
            found.append(Checkup(check="environment", status="note", message=unloaded))
    return found


def _check_journal(kernel: Kernel) -> tuple[str, list[Checkup]]:
    """What the journal is, and notes on its key, its database and its switches."""
    journal, database = kernel.journal, kernel.journal.database
    notes = []
    if database.shared and kernel.keys is None:
        advice = f"other machines need the key in {journal.keys.where}; give it to them in {keys.VARIABLE}"
        notes.append(Checkup(check="signing key", status="note", message=advice))
    notes += (Checkup(check="database", status="note", message=risk) for risk in database.risks())
    for name, switch in queries.switches(database).items():
        if off := stopped_by({name: switch}, [name]):
            notes.append(Checkup(check="switch", status="note", message=off.reason))
    return f"{database.name}, signed with key {journal.keys.signer()[0]}", notes


async def _look_for_programs(kernel: Kernel, team: "TeamFlow", checkup: Checkup) -> None:
    """The sandbox has a PATH of its own, so a program that is found out here can be missing in there."""
    config, repo = team.config, (team.project.root / team.config.repo).resolve()
    gates = [team.gates[name].config for name in with_needs(team.gates, config.verify)]
    lines = [gate.run for gate in gates if isinstance(gate, CommandGateConfig)]
    of_gates = {command.written for line in lines for command in read_line(line).commands[:1]} - {""}
    wanted = sorted(of_gates.union(*(role.commands for role in config.roles.values())))
    if not repo.is_dir():
        raise ConfigError(f"there is no folder {repo}")
    isolated = next(iter(team.members.values())).sandbox(kernel, sandbox.Area(repo, repo))
    line = f'for name in {shlex.join(wanted)}; do command -v -- "$name" > /dev/null || echo "$name"; done'
    if (looked := await isolated.run(line, isolated.config.time)).code:
        raise ConfigError(f"no command can be run in the sandbox: {looked.limit or looked.err.strip()}")
    checkup.message = f"{', '.join(wanted) or 'none is needed, so all'} can be run in the sandbox"
    checkup.message += "; checkrein check --sandbox shows whether the gates pass there"
    if missing := looked.out.splitlines():
        checkup.status = "problem" if of_gates.intersection(missing) else "note"
        checkup.message = (
            f"not found in the sandbox: {', '.join(missing)}; install them in the project's environment, "
            "or name their folder in sandbox.read"
        )
