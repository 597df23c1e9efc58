"""`chat`: a conversation with an agent in the terminal."""

from typing import Annotated

import typer

from checkrein.cli.context import CommandContext, Deps


async def chat(
    session: CommandContext,
    name: Annotated[str, typer.Argument(metavar="NAME", help="An agent in the configuration.")],
    id: Annotated[
        str | None, typer.Option("--id", metavar="ID", help="Continue the conversation with this id.")
    ] = None,
    input: Annotated[
        str | None, typer.Option(metavar="FILE", help="Trusted facts for the run, as JSON or YAML.")
    ] = None,
    details: Annotated[bool, typer.Option("--details", help="Show what the tools return.")] = False,
    deps: Deps = None,
) -> int:
    """Chat with an agent. Each line is a message, /attach FILE adds a file, and Ctrl-C stops a reply."""
    from checkrein.cli.chat_session import ChatSession
    from checkrein.files.documents import read_document

    given = None if input is None else read_document(input)
    conversation = session.harness.chat(
        name, actor=session.actor, id=id, input=given, deps=await session.deps(deps), details=True
    )
    return await ChatSession(session, name, conversation, details=details).run()
