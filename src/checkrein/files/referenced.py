"""The files that a configuration names as code, schema or script. No agent may write them."""

import os
import re
from collections.abc import Iterator
from importlib.machinery import all_suffixes
from pathlib import Path

from checkrein.config import Config
from checkrein.config.gates import CommandGateConfig
from checkrein.config.instructions import FileText
from checkrein.files.code import Sources
from checkrein.files.config import FILE_NAME
from checkrein.shell import read_line

_INTERPRETER = re.compile(r"(?:ba|da|z)?sh|python[\d.]*|node|ruby|perl|source|\.")
_SCRIPT = re.compile(r"[^-].*\.(?:py|sh|[cm]?js|ts|rb|pl)")
_GIVES_CODE = re.compile(r"-[a-z]*c|--eval|-")
_TAKES_A_VALUE = ("-W", "-X", "-o")


def instruction_files(config: Config) -> set[Path]:
    roles = [role for team in config.teams.values() for role in team.roles.values()]
    texts = (getattr(one, "instructions", "") for one in (*config.flows.values(), *config.gates.values(), *roles))
    return {text.path for text in texts if isinstance(text, FileText)}


def named_files(config: Config, sources: Sources, gates_run_in: Path | None = None) -> set[Path]:
    """Some do not exist, and must stay that way."""
    scripts = ((config.root, _scripts(config)), (gates_run_in or config.root, _scripts_of_gates(config)))
    named = {folder / name for folder, names in scripts for name in names if name and "\0" not in name}
    found = {*sources.files, *sources.links, *(path for path in named if not os.path.isdir(path))}
    for folder, module in sources.imported():
        found |= {module, *_shadowing_paths(folder, module)}
    return found | {config.file if config.file and config.file.suffix != ".py" else config.root / FILE_NAME}


def _shadowing_paths(folder: Path, module: Path) -> Iterator[Path]:
    """What Python would run in a module's place, or on the way to it."""
    yield module.parent / "__pycache__"
    for part in module.relative_to(folder).parts:
        folder /= part.partition(".")[0]
        for suffix in all_suffixes() if folder.name != "__init__" else ():
            yield from (folder.with_name(folder.name + suffix), folder / f"__init__{suffix}")


def _scripts(config: Config) -> Iterator[str]:
    for model in config.models.values():
        provider, _, rest = str(model.use).partition(":")
        if provider == "scripted" or (provider == "local" and os.path.isfile(config.root / rest)):
            yield rest.rpartition(":")[0] if ".py:" in rest else rest
    for program, *args in (server.command for server in config.mcp.values() if server.command):
        yield from _run_by(program, args)
        yield from filter(_SCRIPT.fullmatch, args)


def _scripts_of_gates(config: Config) -> Iterator[str]:
    for gate in config.gates.values():
        for command in read_line(gate.run).commands if isinstance(gate, CommandGateConfig) else ():
            yield from (os.path.join(command.folder or "", name) for name in _run_by(command.written, command.args))


def _run_by(program: str, args: list[str]) -> Iterator[str]:
    if "/" in program:
        yield program
    rest = list(args) if _INTERPRETER.fullmatch(os.path.basename(program)) else []
    while rest and not _GIVES_CODE.fullmatch(word := rest.pop(0)):
        if word == "-m" and rest:
            module = rest[0].replace(".", "/")
            yield from (f"{module}.py", f"{module}/__main__.py")
            return
        if not word.startswith("-"):
            yield word
            return
        del rest[: word in _TAKES_A_VALUE]
