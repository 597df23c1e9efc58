"""Importing a project's code without putting its folder on `sys.path`, and apart from other projects' code.

Nothing is remembered here. Each module that was imported from a project's folder carries a mark that says so.
"""

import importlib
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder, all_suffixes
from importlib.util import find_spec
from pathlib import Path
from traceback import walk_stack
from types import ModuleType
from typing import Any, NamedTuple

from checkrein.core.forks import ProcessLock

_LOCK = ProcessLock()
"""`sys.modules` and `sys.meta_path` belong to the whole process, so one project at a time may change them."""
_MARK = "__checkrein_origin__"


class Origin(NamedTuple):
    """The folder that a module was imported from, and the files there that were imported along with it."""

    folder: Path
    files: frozenset[Path]


def origins() -> dict[str, Origin]:
    """Every loaded module that came from a project's folder, by name."""
    modules = sys.modules.copy().items()
    return {name: origin for name, module in modules if (origin := _globals(module).get(_MARK))}


@contextmanager
def importing_from(folder: Path) -> Iterator[None]:
    """Let imports find the modules in `folder`, in place of another project's that have the same names."""
    with _LOCK:
        for name, origin in origins().items():
            top = name.partition(".")[0]
            if origin.folder != folder and ((folder / top).is_dir() or (folder / f"{top}.py").is_file()):
                del sys.modules[name]
        before = set(sys.modules)
        # Last of all, since an agent may have written a `json.py` there.
        sys.meta_path.append(finder := _FolderFinder(folder))
        importlib.invalidate_caches()
        try:
            yield
        finally:
            sys.meta_path.remove(finder)
            _mark(folder, sys.modules.keys() - before)


def load_file(path: Path, *, importable: bool = False) -> ModuleType:
    """A file as a module. One that is loaded or loading already is shared, with its classes and its state.

    An `importable` one takes the name that `import` would give it, unless another module has that name.
    """
    named = (module for name, module in sys.modules.copy().items() if name.rpartition(".")[2] == path.stem)
    for module in (sys.modules.get("__main__"), *named, *loading_modules()):
        if module and (file := _globals(module).get("__file__")) and Path(file).resolve() == path:
            return module
    module = ModuleType(path.stem)
    if not (importable and _imports_as_itself(path)):
        module.__name__ = f"_checkrein_{id(module)}_{path.stem}"
    module.__file__ = str(path)
    # Dataclasses and pydantic look a class's module up by name.
    sys.modules[name := module.__name__] = module
    try:
        exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), module.__dict__)
    except BaseException:
        sys.modules.pop(name, None)
        raise
    return module


def loading_modules() -> list[ModuleType]:
    """The modules whose top level led to this call, so that the rest of each is still to run."""
    frames = (frame for frame, _ in walk_stack(sys._getframe()) if frame.f_code.co_name == "<module>")
    return [module for frame in frames if (module := sys.modules.get(frame.f_globals.get("__name__", "")))]


def _imports_as_itself(path: Path) -> bool:
    if not path.stem.isidentifier() or path.stem in sys.modules:
        return False
    spec = find_spec(path.stem)
    return spec is None or spec.origin == str(path)


def _globals(module: object) -> dict[str, Any]:
    """Read without an attribute look-up, which would make a lazy module load itself."""
    return object.__getattribute__(module, "__dict__") if issubclass(type(module), ModuleType) else {}


def _mark(folder: Path, names: set[str]) -> None:
    own, files = [], set()
    for name in names:
        module, package = _globals(sys.modules.get(name)), folder / name.partition(".")[0]
        if not (file := module.get("__file__")):
            own += [module] if package.is_dir() else []
        elif Path(file).parent == folder or Path(file).is_relative_to(package):
            own.append(module)
            files.add(Path(file))
    origin = Origin(folder, frozenset(files))
    for module in own:
        module[_MARK] = origin


class _FolderFinder:
    """An import finder for the modules in one folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def find_spec(self, name: str, path: Sequence[str] | None, _target: object = None) -> ModuleSpec | None:
        if path is not None or _asked_by_a_library():
            return None
        places = [f"{stem}{suffix}" for stem in (name, f"{name}/__init__") for suffix in all_suffixes()]
        if len(candidates := [place for place in places if os.path.isfile(self._folder / place)]) > 1:
            raise ImportError(
                f"{' and '.join(candidates)} are both the module {name}; remove the one that is not yours"
            )
        return PathFinder.find_spec(name, [str(self._folder)])


def _asked_by_a_library() -> bool:
    """Libraries try modules that may not be installed. One that is told a name, as Django is, uses `import_module`."""
    frame = sys._getframe(2)
    while frame.f_back and frame.f_code.co_filename.startswith("<frozen importlib"):
        frame = frame.f_back
    installed = not {"site-packages", "dist-packages"}.isdisjoint(Path(frame.f_code.co_filename).parts)
    standard = frame.f_code.co_filename.startswith((os.path.dirname(os.__file__), "<frozen"))
    return frame.f_globals.get("__name__") != "importlib" and (installed or standard)
