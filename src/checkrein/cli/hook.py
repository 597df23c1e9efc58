"""`hook` and `trust`: set up a coding agent's hooks. A plain `hook HOST` is answered before this is imported."""

import os
from pathlib import Path
from typing import Annotated

import typer

from checkrein.cli.context import CommandContext, without
from checkrein.cli.setup import TEMPLATES, write_template
from checkrein.core.errors import ConfigError, InputError, NotFound, hint
from checkrein.core.plugins import HOSTS
from checkrein.files.user_policy import Trust, is_user_policy, user_policy
from checkrein.hosts.adapters import adapter_for
from checkrein.hosts.resident import client


async def hook(
    session: CommandContext,
    words: Annotated[
        list[str] | None,
        typer.Argument(metavar="[install] HOST", help=f"One of: {', '.join(HOSTS.built_in)}, or a plugin's."),
    ] = None,
    remove: Annotated[bool, typer.Option("--remove", help="With install: remove the hooks.")] = False,
    stop: Annotated[bool, typer.Option("--stop", help="Stop the background process that answers hooks.")] = False,
) -> None:
    """Guard a coding agent. Set it up with hook install HOST, and the agent then calls hook HOST itself."""
    config = Path(client.locate(None if session.config is None else str(session.config)))
    hosts = HOSTS.names()
    match words or [], remove, stop:
        case [], False, True:
            _stop(session, config)
        case ["install", host], _, False if host in hosts:
            _install(session, host, config, remove)
        case (["install", host] | [host], _, False) if host not in (*hosts, "install"):
            raise NotFound(f'there is no host "{host}"; {hint(host, hosts)}')
        case _:
            raise InputError(
                "write hook HOST, hook install HOST [--remove] or hook --stop, and give each option a value; "
                f"the hosts are {', '.join(hosts)}"
            )


@without("config", "user", "who", "tenant")
async def trust(
    session: CommandContext,
    remove: Annotated[bool, typer.Option("--remove", help="Stop trusting the file.")] = False,
) -> None:
    """Trust this repository's checkrein.toml. Your --user policy then runs its gates and code, until it changes."""
    from checkrein.files.config import FILE_NAME, STATE_FOLDER, read_config
    from checkrein.files.git import top_of

    file = (top_of(here := Path.cwd().resolve()) or here) / FILE_NAME
    if not user_policy().is_file():
        raise ConfigError(f"there is no {user_policy()} to trust it under; run checkrein hook install HOST --user")
    trusted = Trust(user_policy().parent / STATE_FOLDER, file)
    if remove:
        trusted.withdraw()
        said = f"{file} is no longer trusted. Only its rules and protected files still apply."
    else:
        gates = ", ".join(read_config(file).guard.verify) or "none"
        trusted.give()
        said = f"Trusted {file} as it is now. Its code is loaded, and these gates of its own run at a stop: {gates}."
    if session.screen.as_json:
        session.screen.json({"file": str(file), "trusted": not remove})
    else:
        session.screen.line(said)


def _stop(session: CommandContext, config: Path) -> None:
    from checkrein.hosts.resident import launch

    stopped = launch.stop(str(config))
    if session.screen.as_json:
        session.screen.json({"stopped": stopped})
    else:
        session.screen.line("Stopped the resident process." if stopped else "No resident process was running.")


def _install(session: CommandContext, host: str, config: Path, remove: bool) -> None:
    from checkrein.files.config import names_object
    from checkrein.hosts import install

    settings = adapter_for(host).settings
    file, for_all = install.settings_file(config, settings), is_user_policy(config)
    if remove:
        changed = install.remove(host, config)
        said = f"Took the hooks out of {file}." if changed else f"There are no hooks of Checkrein's in {file}."
    else:
        if is_new := for_all and not os.path.lexists(config):
            write_template(TEMPLATES / "guard", config, "*")
        if not names_object(config) and not config.is_file():
            raise ConfigError(f"there is no {config}; run checkrein init guard, or pass --config PATH")
        # With a broken configuration, the hooks would deny every call.
        if (root := session.harness.config.root).resolve() != config.parent.resolve():
            raise ConfigError(
                f"hooks are installed beside the configuration, which must lie in its root, {root}; "
                "for a file further down, run this there with --config package.module:name"
            )
        changed = install.install(host, config, session.identity)
        said = f"Put the hooks in {file}." if changed else f"The hooks are already in {file}."
        if for_all:
            said += f" Every repository is now guarded by {config}{', which has the starter policy' * is_new}."
        else:
            said += " They hold this machine's paths, so keep the file out of git."
        said += " Start a new session of the agent."
        said = " ".join(filter(None, (said, settings.advice, settings.gaps)))
    if session.screen.as_json:
        session.screen.json({"host": host, "file": str(file), "installed": not remove, "changed": changed})
    else:
        session.screen.line(said)
