"""`init` and `doctor`: write a new project, and check an existing one."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from checkrein.cli.context import BAD, GO, CommandContext, without
from checkrein.core.errors import InputError, NotFound, hint

if TYPE_CHECKING:
    from checkrein.files.project_layout import Layout

TEMPLATES = Path(__file__).parent.parent / "templates"
FIRST_STEPS = {
    "decision": "decide infra request.json",
    "capability": "suggest split task.json",
    "gates": "check",
    "agent": 'run clerk "How many pears are in stock?"',
    "browser": 'run visitor "Reserve a loaf."',
    "team": 'run product "Make greet say Hello, stranger! when the name is empty."',
    "guard": "policy test",
}
FIRST_COMMIT = 'git init && git add --all && git commit --message "Start"'
"""A team works on what is committed."""
SERVERS = {"browser": "python3 -m http.server 8000 --bind 127.0.0.1 --directory site"}
"""What must be running for the first step."""


@without("who", "tenant")
async def init(
    session: CommandContext,
    template: Annotated[
        str, typer.Argument(metavar="[TEMPLATE]", help=f"One of: {', '.join(FIRST_STEPS)}.")
    ] = "decision",
) -> None:
    """Create a small working project in this folder."""
    if template not in FIRST_STEPS:
        raise NotFound(f'there is no template "{template}"; {hint(template, FIRST_STEPS)}')
    config = session.config or Path("checkrein.toml")
    if config.suffix == ".py" or ".py:" in config.name:
        raise InputError("init writes a TOML file; give --config a folder, or a name that ends in .toml")
    config = config if config.suffix == ".toml" else config / "checkrein.toml"
    # A team is given a sample to work on only where there is no code of the user's.
    has_code = template == "team" and _has_files(config.parent)
    written = write_template(TEMPLATES / template, config, "checkrein.toml" if has_code else "*")
    layout = _fit_team(config) if has_code else None
    step = session.screen.command("check --sandbox" if layout else "doctor" if has_code else FIRST_STEPS[template])
    server, first = SERVERS.get(template), FIRST_COMMIT if template == "team" and not has_code else None
    then = session.screen.command("hook install HOST") if template == "guard" else None
    if session.screen.as_json:
        found = {"template": template, "files": written, "server": server, "first": first, "next": step, "then": then}
        return session.screen.json(found)
    session.screen.line(f"Wrote {', '.join(written)}.")
    where = "" if session.config is None else ", from that folder"
    if server:
        session.screen.line(f"In another terminal{where}: {server}")
    if first:
        session.screen.line(f"First{where}: {first}")
    if layout:
        found_here = f"its code is in {', '.join(layout.sources)}, and `{layout.test_command}` tests it"
        session.screen.line(f"This is a {layout.language} project: {found_here}. Name your own models in the file.")
        if layout.advice:
            session.screen.line(layout.advice)
    elif has_code:
        session.screen.line("Edit its models, its gates and each role's paths and commands to suit your repository.")
    session.screen.line(f"Next{where}: {step}")
    if then:
        session.screen.line(f"Then{where}: {then}")
        session.screen.line("HOST is claude, codex, cursor or gemini. Nothing is guarded until its hook is installed.")
    return None


def _fit_team(config: Path) -> "Layout | None":
    from checkrein.cli.team_template import fitted
    from checkrein.files.project_layout import recognise

    if layout := recognise(config.parent):
        config.write_text(fitted(config.read_text("utf-8"), layout), "utf-8")
    return layout


def _has_files(folder: Path) -> bool:
    return os.path.isdir(folder) and any(folder.glob("[!.]*"))


def write_template(template: Path, config: Path, glob: str) -> list[str]:
    sources = [path for path in sorted(template.rglob(glob)) if path.is_file() and "__pycache__" not in path.parts]
    copies = {
        config if path.name == "checkrein.toml" else config.parent / path.relative_to(template): path
        for path in sources
    }
    if taken := [str(path) for path in copies if os.path.lexists(path)]:
        advice = f"copy what you want from {template}, or use another folder"
        raise InputError(f"nothing was written, since it would replace {', '.join(taken)}; {advice}")
    try:
        for path, source in copies.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(source.read_bytes())
    except OSError as error:
        raise InputError(f"{error.filename} cannot be written: {error.strerror}") from None
    return list(map(str, copies))


@without("who", "tenant")
async def doctor(
    session: CommandContext,
    call: Annotated[
        bool, typer.Option("--call", help="Also send each model a few test requests, which may cost money.")
    ] = False,
) -> int:
    """Check the project's set-up. That covers its configuration, journal, API keys and the programs that it needs."""
    from checkrein.files.config import find_config
    from checkrein.hosts.install import examine

    found = [
        *await session.harness.doctor(call=call, actor=session.actor if call else None),
        *examine(find_config(session.config).absolute()),
    ]
    if session.screen.as_json:
        for checkup in found:
            session.screen.json(checkup)
    else:
        session.screen.table(("", "check", ""), [(c.status, c.check, c.message) for c in found], "")
    return BAD if any(checkup.status == "problem" for checkup in found) else GO
