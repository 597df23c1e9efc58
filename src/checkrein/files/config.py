"""Finding and loading a project's configuration: `checkrein.toml`, or an object named as `file.py:name`."""

import os
import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from checkrein.config import Config
from checkrein.config.instructions import with_file_paths
from checkrein.core.errors import ConfigError
from checkrein.core.syntax import toml_cause
from checkrein.files.code import Sources
from checkrein.files.documents import read_text

FILE_NAME = "checkrein.toml"
STATE_FOLDER = ".checkrein"
_OBJECT = re.compile(r"(?:.+\.py|[\w.]+):[\w.]+")


def find_config(path: str | Path | None = None) -> Path:
    """The given file or object, the file in the given folder, or the nearest upward from the working directory."""
    if path is not None:
        return Path(path) / FILE_NAME if os.path.isdir(path) else Path(path)
    for folder in (Path.cwd(), *Path.cwd().parents):
        if os.path.lexists(folder / FILE_NAME):
            return Path(FILE_NAME) if folder == Path.cwd() else folder / FILE_NAME
    advice = "run checkrein init, or pass --config PATH or --config FILE.py:NAME"
    raise ConfigError(f"there is no {FILE_NAME} here or above; {advice}")


def names_object(path: Path) -> bool:
    """Whether it reads `file.py:name` or `package.module:name`."""
    return _OBJECT.fullmatch(path.name) is not None and not os.path.lexists(path)


def file_of(path: Path) -> Path:
    """The file that holds a configuration, without the name of the object."""
    if not names_object(path):
        return path
    module = path.name.rpartition(":")[0]
    return path.parent / (module if module.endswith(".py") else f"{module.replace('.', '/')}.py")


@contextmanager
def blame(where: object) -> Iterator[None]:
    """Say in which file or setting a ConfigError arose."""
    try:
        yield
    except ConfigError as error:
        raise ConfigError("\n".join(f"{where}: {line}" for line in str(error).splitlines())) from error.__cause__


def load_object(path: Path) -> object:
    """What `file.py:name` or `package.module:name` names."""
    if ".py:" in path.name:
        return Sources(Path.cwd()).find(str(path), importable=True)
    return Sources(path.absolute().parent).find(path.name)


def state_roots(path: Path) -> list[Path]:
    """Where a named object that sets no `root` can have its state: beside it, or here if this folder holds both."""
    here, beside = Path.cwd(), path.parent.resolve()
    return [here, beside] if beside.is_relative_to(here) and os.path.isdir(here / STATE_FOLDER) else [beside]


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(text := read_text(path))
    except tomllib.TOMLDecodeError as error:
        line, cause = toml_cause(error, text)
        raise ConfigError(f"not valid TOML at line {line}: {cause}") from None
    except RecursionError:
        raise ConfigError("it is nested too deeply") from None
    except ValueError as error:
        raise ConfigError(str(error)) from None


def read_config(path: Path) -> Config:
    """The settings in a TOML file."""
    with blame(path):
        if path.suffix == ".py":
            raise ConfigError(f"name the Config or the Harness in it, as in {path}:harness")
        data = read_toml(path)
        for key in data.keys() & {"root", "file"}:
            raise ConfigError(f'unknown key "{key}"; paths are relative to this file')
        data = with_file_paths(data, path.absolute().parent)
        return Config(root=path.absolute().parent, file=path.absolute(), **data)
