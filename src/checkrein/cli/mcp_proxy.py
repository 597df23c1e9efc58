"""`mcp`: serve an MCP server behind the guard."""

from typing import Annotated

import typer

from checkrein.cli.context import GO, NO, CommandContext


async def mcp(
    session: CommandContext, name: Annotated[str, typer.Argument(metavar="NAME", help="A server in [mcp].")]
) -> int:
    """Guard an MCP server. This is a proxy over stdio, which applies the rules to each tool call."""
    from checkrein.hosts.mcp.stdio import serve

    screen = session.screen
    if why := await serve(session.harness, name, session.actor, screen.fileno, screen.error):
        screen.error(why)
    return NO if why else GO
