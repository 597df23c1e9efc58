"""`serve`, which runs the console, and the `token` commands."""

from contextlib import suppress
from dataclasses import replace
from typing import Annotated

import typer

from checkrein.cli.context import CommandContext, Deps, without
from checkrein.cli.worker import Grace, grace_seconds
from checkrein.console import LOOPBACK, RATE, console_app
from checkrein.core.errors import needs_extra

PORT = 8765
URL = f"http://127.0.0.1:{PORT}"
_ADDRESS_FILE = "console-address"
_EVERY_ADDRESS = {"0.0.0.0": "127.0.0.1", "::": "::1"}
Name = Annotated[str, typer.Argument(metavar="NAME", help="Whose token it is. The record and [groups] use this name.")]


@without("tenant")
async def serve(
    session: CommandContext,
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", help="The port to listen on; 0 picks a free one.")
    ] = PORT,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="The address to listen on.")] = "127.0.0.1",
    allow_host: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Another host name to answer to, such as a proxy's.")
    ] = None,
    grace: Grace = "25s",
    rate: Annotated[str, typer.Option("--rate", metavar="RATE", help="How many requests each token may make.")] = RATE,
    deps: Deps = None,
    eval: Annotated[
        str | None, typer.Option("--eval", metavar="ID", help="Show this eval's runs in place of the project's.")
    ] = None,
) -> None:
    """Serve the web console and the HTTP API. It does a worker's job too."""
    from checkrein.kernel.tokens import lacks_first_admin

    with needs_extra("console"):
        from checkrein.console.server import ConsoleServer, listen

    if eval is not None:
        session.open_eval(eval)
    harness, actor, screen = session.harness, session.actor, session.screen
    reached = _EVERY_ADDRESS.get(host, host)
    app = console_app(
        harness, deps=await session.deps(deps), hosts=[*LOOPBACK, reached, *(allow_host or ())], rate=rate
    )
    server = ConsoleServer(app, grace_seconds(grace))
    with listen(host, port) as listener:
        url = f"http://{f'[{reached}]' if ':' in reached else reached}:{listener.getsockname()[1]}"
        link = None
        if is_first := lacks_first_admin(session.project.kernel, actor.id):
            await harness.token_add(actor.id, "admin", actor=actor)
        if is_first or eval is not None:
            link = await harness.token_link(actor.id, url, actor=actor)
        # Only a convenience for `token link`, so a folder that cannot be written is no obstacle.
        with suppress(OSError):
            (session.project.kernel.folder / _ADDRESS_FILE).write_text(url, "utf-8")
        if screen.as_json:
            screen.json({"url": url, "sign_in": link})
        else:
            screen.line(f"The console is at {url}", "bold")
            if link:
                screen.line(f"Sign in as {actor.id}, once and within an hour: {link}")
            another = f"token link {actor.id if link else 'NAME'}" + f" --url {url}" * (url != URL)
            if eval is None:
                screen.line(f"For a new sign-in link: {screen.command(another)}", "dim")
        if host not in LOOPBACK:
            screen.error(f"Other machines can reach {host}, in plain HTTP. Put a proxy with TLS in front of it.")
        await server.serve([listener])


async def add(
    session: CommandContext,
    name: Name,
    role: Annotated[str, typer.Option("--role", metavar="ROLE", help="viewer, requester, approver or admin.")],
) -> None:
    """Create an access token. It is shown only once. With --tenant, it sees only that tenant's runs."""
    actor = session.actor
    token = await session.harness.token_add(name, role, tenant=actor.tenant, actor=replace(actor, tenant=None))
    if session.screen.as_json:
        return session.screen.json(token)
    session.screen.raw(f"{token.secret}\n")
    return session.screen.error(
        f"That is the token of {name}, with the role {role}. It is not stored, and cannot be shown again."
    )


async def list_(session: CommandContext) -> None:
    """List the tokens that have not been revoked."""
    found = await session.harness.token_list(actor=session.actor)
    if session.screen.as_json:
        for token in found:
            session.screen.json(token)
        return
    rows = [(token.name, token.role, token.tenant, token.added[:19], token.added_by) for token in found]
    empty = "There is no token; checkrein token add NAME --role ROLE makes one."
    session.screen.table(("name", "role", "tenant", "added (UTC)", "by"), rows, empty)


async def revoke(session: CommandContext, name: Name) -> None:
    """Revoke a token and end its sessions. It holds at once, in every process."""
    result = await session.harness.token_revoke(name, actor=session.actor)
    if session.screen.as_json:
        session.screen.json(result)
    else:
        session.screen.line(result.reason)


async def link(
    session: CommandContext,
    name: Name,
    url: Annotated[
        str, typer.Option("--url", metavar="URL", help="The console's address, if it is not the one last served.")
    ] = URL,
) -> None:
    """Print a sign-in link for the console. It works once, within an hour."""
    served = session.project.kernel.folder / _ADDRESS_FILE
    # Only the default is this very object. The same address, typed out, is kept.
    url = served.read_text("utf-8") if url is URL and served.exists() else url
    address = await session.harness.token_link(name, url, actor=session.actor)
    if session.screen.as_json:
        session.screen.json({"sign_in": address})
    else:
        session.screen.line(address)
