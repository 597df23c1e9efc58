"""Resolving the functions and contracts that a configuration names, such as `tools.py:refund`."""

import importlib
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from traceback import walk_tb
from types import ModuleType
from typing import Any

from pydantic import BaseModel

from checkrein.core.contracts import Contract
from checkrein.core.errors import ConfigError, InputError, format_error, hint, nearest
from checkrein.files.documents import read_document
from checkrein.files.imports import importing_from, load_file, loading_modules, origins


class Sources:
    """One project's code and contracts, and the files that they came from. Each file is run once."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.files: set[Path] = set()
        self.links: set[Path] = set()
        """Code files as they are named, which may be by way of a link."""
        self.schemas: list[dict[str, Any]] = []
        self._modules: dict[Path, ModuleType] = {}
        self._imported: set[tuple[Path, Path]] = set()
        self._folders = {root.resolve()}

    def imported(self) -> set[tuple[Path, Path]]:
        """The files of the project's modules, each after the folder that it was imported from."""
        self._note_imports()
        return set(self._imported)

    def add_module(self, file: Path) -> None:
        """Count a file that the host has imported itself among the project's modules."""
        self._folders.add((file := file.resolve()).parent)
        self._imported.add((file.parent, file))

    def function(self, source: str | Callable[..., Any]) -> Callable[..., Any]:
        found = self.find(source) if isinstance(source, str) else self._given(source)
        if not callable(found):
            raise ConfigError(f"{source} is not a function")
        return found

    def contract(self, source: str | dict[str, Any] | type[BaseModel]) -> Contract:
        found: Any = source
        if isinstance(source, str):
            found = self.find(source) if ":" in source else self.document(source)
        elif isinstance(source, type):
            self._given(source)
        if isinstance(found, dict) or (isinstance(found, type) and issubclass(found, BaseModel)):
            self.schemas.append((contract := Contract(found)).schema)
            return contract
        raise ConfigError(f"{source} is neither a JSON Schema object nor a pydantic model")

    def document(self, name: str) -> Any:
        self.files.add(self.root / name)
        try:
            return read_document(self.root / name)
        except InputError as error:
            raise ConfigError(str(error).replace(str(self.root / name), name)) from None

    def find(self, reference: str, *, importable: bool = False) -> object:
        """The object that `file.py:name` or `package.module:name` names. See `load_file` for `importable`."""
        place, _, name = reference.rpartition(":")
        if not place or not name:
            raise ConfigError(f'"{reference}" does not name code; write file.py:name or package.module:name')
        if place.endswith(".py") and not os.path.isfile(self.root / place):
            raise ConfigError(f"there is no file {place} in {self.root}")
        try:
            found: object = self._file(place, importable) if place.endswith(".py") else self._module(place)
        except (Exception, SystemExit) as error:
            said = f"{place} could not be imported: {format_error(error)}{self._line_in(place, error)}"
            if isinstance(error, ImportError) and (dotted := self._in_package(place, error)):
                said += f"; it is part of a package, so write {dotted}:{name}"
            raise ConfigError(said) from error
        for part in name.split("."):
            if not hasattr(found, part):
                public = [key for key in dir(found) if not key.startswith("_")]
                if any(found is module for module in loading_modules()) and not nearest(part, public):
                    raise ConfigError(f'{place} has no "{name}" yet; load the project below its definition')
                raise ConfigError(f'{place} has no "{name}"; {hint(part, public)}')
            found = getattr(found, part)
        return found

    def _given(self, code: object) -> object:
        """A function or class that was given as an object is the project's code as much as a named one."""
        if file := getattr(sys.modules.get(getattr(code, "__module__", "")), "__file__", None):
            self.add_module(Path(file))
        return code

    def _line_in(self, place: str, error: BaseException) -> str:
        file = str((self.root / place).resolve())
        lines = [line for frame, line in walk_tb(error.__traceback__) if frame.f_code.co_filename == file]
        return f" ({place}, line {lines[-1]})" if lines else ""

    def _note_imports(self) -> None:
        """A second load finds its modules imported already, so they are told by their marks."""
        for folder, files in set(origins().values()):
            if any(map(folder.is_relative_to, self._folders)):
                self._imported.update((folder, file) for file in files)

    def _in_package(self, place: str, error: ImportError) -> str | None:
        """The dotted name of a file that failed for want of its own package."""
        parts = Path(place).with_suffix("").parts
        if not place.endswith(".py") or len(parts) < 2 or not all(map(str.isidentifier, parts)):
            return None
        return ".".join(parts) if error.name == parts[0] or "no known parent package" in str(error) else None

    def _module(self, name: str) -> ModuleType:
        with self._importing_from(self.root):
            module = importlib.import_module(name)
        if module.__file__:
            self.files.add(Path(module.__file__))
        return module

    def _file(self, name: str, importable: bool) -> ModuleType:
        self.links.add(self.root / name)
        path = (self.root / name).resolve()
        if path not in self._modules:
            with self._importing_from(path.parent):
                self._modules[path] = load_file(path, importable=importable)
            self.files.add(path)
        return self._modules[path]

    @contextmanager
    def _importing_from(self, folder: Path) -> Iterator[None]:
        """A file that has been run is not run again when its neighbour imports it, so they share its classes."""
        self._folders.add(folder := folder.resolve())
        with importing_from(folder):
            lent = {p.stem: m for p, m in self._modules.items() if p.parent == folder and p.stem not in sys.modules}
            sys.modules.update(lent)
            try:
                yield
            finally:
                for name in lent:
                    sys.modules.pop(name, None)
        # Another project's load may take these modules out of `sys.modules` again.
        self._note_imports()
