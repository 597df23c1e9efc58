"""`manifest`: print manifests, save copies, and compare with those."""

import json
from collections.abc import Iterator
from contextlib import suppress
from difflib import unified_diff
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from checkrein.cli.context import GO, NO, CommandContext, without
from checkrein.cli.screen import Screen
from checkrein.core.errors import InputError

if TYPE_CHECKING:
    from checkrein.config import Config

FOLDER = "manifests"
WRITTEN = f"{FOLDER}/.written"
"""Lists the copies written since release 0.1. Without it, an output limit of 1,024 could be that release's default."""
Manifests = dict[str, dict[str, Any]]


@without("who", "tenant")
async def manifest(
    session: CommandContext,
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="A flow; by default every one.")] = None,
    write: Annotated[bool, typer.Option("--write", help="Save manifests/NAME.json beside the configuration.")] = False,
    check: Annotated[
        bool, typer.Option("--check", help="Compare with the saved copies, and exit 1 if they differ.")
    ] = False,
    schema: Annotated[bool, typer.Option("--schema", help="Print the JSON Schema of a manifest.")] = False,
) -> int:
    """Describe what a flow sends to a model and what it may do. Also say who oversees it, and how to switch it off."""
    from checkrein.manifest.schema import manifest_schema

    screen = session.screen
    if write + check + schema > 1:
        raise InputError("pass only one of --write, --check and --schema")
    if schema:
        screen.raw(json.dumps(manifest_schema(), indent=None if screen.as_json else 2) + "\n")
        return GO
    harness = session.harness
    found = await harness.manifests() if name is None else [await harness.manifest(name)]
    files, root = {f"{FOLDER}/{one['name']}.json": one for one in found}, harness.config.root
    if check:
        return _check(screen, harness.config, files, whole=name is None)
    if write:
        _write(screen, root, files)
    else:
        _show(screen, found)
    return GO


def _show(screen: Screen, found: list[dict[str, Any]]) -> None:
    from checkrein.manifest.text import manifest_sections

    if not found and not screen.as_json:
        screen.line("No flow is configured.")
    for one in found:
        if screen.as_json:
            screen.json(one)
            continue
        screen.line(f"{one['name']} ({one['kind']})", "bold")
        for title, sentences in manifest_sections(one):
            screen.line()
            screen.line(title, "bold")
            for sentence in sentences:
                screen.line(f"  {sentence}")
        screen.line()


def _write(screen: Screen, root: Path, files: Manifests) -> None:
    for file, one in files.items():
        try:
            (root / FOLDER).mkdir(exist_ok=True)
            (root / file).write_text(json.dumps(one, indent=2, ensure_ascii=False) + "\n", "utf-8", newline="\n")
            (root / WRITTEN).write_text("\n".join(sorted({*_written(root), file})) + "\n", "utf-8", newline="\n")
        except OSError as error:
            raise InputError(f"{file} cannot be written: {error.strerror}") from None
        if screen.as_json:
            screen.json({"file": file, "status": "written"})
        else:
            screen.line(f"Wrote {file}")


def _written(root: Path) -> list[str]:
    path = root / WRITTEN
    return path.read_text("utf-8-sig", errors="replace").split() if path.exists() else []


def _check(screen: Screen, config: "Config", files: Manifests, *, whole: bool) -> int:
    root = config.root
    saved = {f"{FOLDER}/{path.name}" for path in (root / FOLDER).glob("*.json")} if whole else set()
    code = GO
    for file in sorted(saved | files.keys()):
        status, said, diff = _compare(config, file, files.get(file))
        code = code if status == "current" else NO
        if screen.as_json:
            screen.json({"file": file, "status": status, "message": said, "diff": "\n".join(diff)})
            continue
        for line in diff:
            screen.line(line, {"+": "green", "-": "red"}.get(line[0]))
        mend = status in ("missing", "stale", "unreadable")
        screen.line(said + f" If the configuration is right, run: {screen.command('manifest --write')}" * mend)
    return code


def _compare(config: "Config", file: str, enforced: dict[str, Any] | None) -> tuple[str, str, list[str]]:
    from checkrein.core.syntax import format_json_error
    from checkrein.manifest.earlier import as_of_0_1, models_that_saw

    root = config.root
    if enforced is None:
        return "extra", f"{file} belongs to no flow; delete it.", []
    if not (root / file).exists():
        return "missing", f"{file} is missing.", list(_diff(file, [], _lines(enforced)))
    try:
        saved = _read(root / file)
    except ValueError as error:
        return "unreadable", f"{file} cannot be used: {format_json_error(error)}.", []
    diff = list(_diff(file, _lines(saved), _lines(enforced)))
    if not diff:
        return "current", f"{file} is current.", []
    if file not in _written(root):
        saw = models_that_saw(_copies_of_0_1(root))
        if _lines(saved) == _lines(as_of_0_1(enforced, config.models, saw)):
            said = f"{file} is current as release 0.1 wrote it; manifest --write adds what is shown above."
            return "current", said, diff
    return "stale", f"{file} is stale.", diff


def _read(path: Path) -> Any:
    from checkrein.core.values import loads
    from checkrein.files.documents import read_text

    return loads(read_text(path))


def _copies_of_0_1(root: Path) -> Iterator[Any]:
    for path in (root / FOLDER).glob("*.json"):
        if f"{FOLDER}/{path.name}" not in _written(root):
            with suppress(ValueError):  # Its own comparison says so.
                yield _read(path)


def _diff(file: str, saved: list[str], enforced: list[str]) -> Iterator[str]:
    return unified_diff(saved, enforced, f"{file} (saved)", f"{file} (enforced)", lineterm="")


def _lines(value: Any) -> list[str]:
    """One spelling for each JSON value. Python's own comparison would take true for 1."""
    whole = json.loads(json.dumps(value), parse_float=lambda text: int(n) if (n := float(text)).is_integer() else n)
    return json.dumps(whole, indent=2, sort_keys=True, ensure_ascii=False).split("\n")
