"""`wrap`: run an outside agent inside the sandbox."""

import sys
from typing import Annotated

import typer

from checkrein.cli.context import CommandContext, without


@without("as_json")
async def wrap(
    session: CommandContext,
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...", help="The command to run, such as claude.")],
) -> int:
    """Run a coding agent, or any command, in the sandbox. Exits with that command's exit code."""
    from checkrein.files.config import find_config
    from checkrein.files.user_policy import user_policy
    from checkrein.hosts.wrap.run import wrap

    # The nearest configuration may be a stranger's, and must not choose its own walls where the user has a policy.
    config = find_config(user_policy() if session.config is None and user_policy().is_file() else session.config)
    streams = [sys.stdin.fileno(), session.screen.fileno(), sys.stderr.fileno()]
    return await wrap(config.absolute(), command, session.actor, streams, session.screen.error)
