"""Finding and reading `checkrein.toml`, with errors that say where and what to do."""

import os
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from checkrein.config import Config
from checkrein.core.errors import ConfigError
from checkrein.files.documents import read_text

FILE_NAME = "checkrein.toml"


def find_config(path: str | Path | None = None) -> Path:
    """The given file, the one in the given folder, or the nearest upward from the working directory."""
    if path is not None:
        return Path(path) / FILE_NAME if os.path.isdir(path) else Path(path)
    for folder in (Path.cwd(), *Path.cwd().parents):
        if os.path.lexists(folder / FILE_NAME):
            return Path(FILE_NAME) if folder == Path.cwd() else folder / FILE_NAME
    raise ConfigError(f"there is no {FILE_NAME} here or above; run checkrein init, or pass --config PATH")


@contextmanager
def blame(where: object) -> Iterator[None]:
    """Say in which file or setting a ConfigError arose."""
    try:
        yield
    except ConfigError as error:
        raise ConfigError("\n".join(f"{where}: {line}" for line in str(error).splitlines())) from error.__cause__


def read_config(path: Path) -> Config:
    with blame(path):
        try:
            data = tomllib.loads(read_text(path))
        except tomllib.TOMLDecodeError as error:
            escape = "Invalid hex" in str(error) or "Unescaped" in str(error)
            advice = "; put text that holds a backslash in single quotes" if escape else ""
            raise ConfigError(f"not valid TOML: {error}{advice}") from None
        except RecursionError:
            raise ConfigError("it is nested too deeply") from None
        except ValueError as error:
            raise ConfigError(str(error)) from None
        for key in data.keys() & {"root", "file"}:
            raise ConfigError(f'unknown key "{key}"; paths are relative to this file')
        return Config(root=path.absolute().parent, file=path.absolute(), **data)
