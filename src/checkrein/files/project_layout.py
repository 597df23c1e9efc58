"""Recognises a Python or a Node project from its files: how its tests are run, and where its code and tests lie.

Nothing of the project is run.
"""

import json
import os
import shutil
import subprocess
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from checkrein.files.globs import Globs

_TEST_FOLDERS = ("tests", "test", "testing", "__tests__", "spec")
_NOT_SOURCE = {*_TEST_FOLDERS, "docs", "doc", "examples", "benchmarks", "setup", "noxfile", "conftest", "venv"}
_PYTHON_SETTINGS = ("pyproject.toml", "setup.cfg", "setup.py", "tox.ini", "pytest.ini", "pytest.toml")
_GENERATED = Globs(["**/*.{py,so,mo,js,cjs,mjs,ts,node,wasm}", "!**/{node_modules,.venv,venv}/**"])
_MOST_CARRIED = 5
"""Names of one kind. More become a glob."""


@dataclass(frozen=True)
class Layout:
    """What a team's settings need to know of a project. Paths are globs from its folder."""

    language: str
    test_command: str
    sources: list[str]
    tests: list[str]
    new_tests: list[str]
    steering: list[str]
    """The files outside `tests` that decide what the test command does."""
    programs: list[str]
    carry: list[str] = field(default_factory=list)
    read: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    advice: str | None = None
    """What the user must do before the tests can run."""


def recognise(root: Path) -> Layout | None:
    """A Python project often has a `package.json` for its assets, so Python comes first if it has tests."""
    python = (
        _python(root)
        if any((root / name).is_file() for name in (*_PYTHON_SETTINGS, "requirements.txt", "manage.py"))
        else None
    )
    if python and any(name.endswith(".py") for name in Globs(python.tests).files(root)):
        return python
    return _node(root) or python or (_python(root) if any(root.glob("*.py")) or any(root.glob("*/*.py")) else None)


def _python(root: Path) -> Layout:
    folders = [name for name in _TEST_FOLDERS if (root / name).is_dir()]
    nested = next((name for name in ("src", "lib") if any((root / name).rglob("*.py"))), None)
    packages = [
        f"{path.parent.name}/**"
        for path in sorted(root.glob("[!.]*/__init__.py"))
        if path.parent.name not in _NOT_SOURCE
    ]
    modules = [
        path.name
        for path in sorted(root.glob("*.py"))
        if not _is_python_test(path.stem) and path.stem not in _NOT_SOURCE
    ]
    sources = [f"{nested}/**"] if nested else [*packages, *modules] or ["src/**"]
    tests = [f"{name}/**" for name in folders] or ["**/test*.py", "**/*_test.py", "**/tests/**"]
    environment = next((root / name for name in (".venv", "venv") if (root / name / "pyvenv.cfg").is_file()), None)
    if _uses_pytest(root, folders, environment):
        command = "python -m pytest -q"
    elif (root / "manage.py").is_file():
        command = "python manage.py test"
    else:
        command = " ".join(["python -m unittest discover", *folders[:1]])
    return Layout(
        "Python",
        command,
        sources,
        tests,
        new_tests=[f"{name}/**/test_*.py" for name in folders] or ["**/test_*.py"],
        steering=["**/conftest.py", "**/sitecustomize.py", *_PYTHON_SETTINGS],
        programs=["python", *["pytest"] * ("pytest" in command)],
        carry=_generated(root, sources),
        env={"PYTHONPATH": nested} if nested else {},
        advice=None if environment else "There is no .venv. Make one with the tests' packages, or set sandbox.python.",
    )


def _is_python_test(stem: str) -> bool:
    return stem.startswith("test") or stem.endswith("_test")


def _uses_pytest(root: Path, folders: list[str], environment: Path | None) -> bool:
    if environment:
        return any(environment.glob("lib*/python*/site-packages/pytest"))
    settings = [*(root / name for name in _PYTHON_SETTINGS), *root.glob("*requirements*.txt")]
    tests = [path for folder in folders for path in (root / folder).rglob("test*.py")] or list(root.glob("test*.py"))
    return any("pytest" in _text(path) for path in settings) or not any("unittest" in _text(path) for path in tests)


def _node(root: Path) -> Layout | None:
    if not (package := _package(root)):
        return None
    scripts = package["scripts"] if isinstance(package.get("scripts"), dict) else {}
    script = str(scripts.get("test", "no test specified"))
    # What follows the tests is often an audit or an upload, which needs the network.
    command = "npm test --ignore-scripts" if "posttest" in scripts else "npm test"
    if "posttest" in scripts and "pretest" in scripts:
        command = f"npm run pretest && {command}"
    folders = [name for name in _TEST_FOLDERS if (root / name).is_dir()]
    beside = "**/*.{test,spec}.{js,jsx,cjs,mjs,ts,tsx}"
    code = [f"{name}/**" for name in ("src", "lib", "source", "bin", "packages") if (root / name).is_dir()]
    files = Globs(["*.{js,cjs,mjs,ts}", "!.*", "!*.config.*", "!test.*", f"!{beside}"]).files(root)
    sources, installed = [*code, *files] or ["src/**"], (root / "node_modules").is_dir()
    needs_packages = package.get("dependencies") or package.get("devDependencies")
    return Layout(
        "Node",
        "node --test" if "no test specified" in script else command,
        sources,
        [*(f"{name}/**" for name in folders), *(path.name for path in sorted(root.glob("test.*"))), beside],
        new_tests=[*(f"{name}/**/*.{{js,cjs,mjs,ts}}" for name in folders), beside],
        steering=["**/package.json", "**/*.config.*", "**/__mocks__/**", "tsconfig*.json", ".*rc", ".*rc.*"],
        programs=["node", "npm", "npx"],
        carry=_generated(root, sources),
        read=[*["node_modules"] * bool(installed or needs_packages), *_node_installation()],
        advice="There is no node_modules. Install the packages first." if needs_packages and not installed else None,
    )


def _package(root: Path) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(found := json.loads(_text(root / "package.json")), dict):
            return found
    return {}


def _node_installation() -> list[str]:
    """The sandbox shows only /usr, and a version manager puts Node elsewhere."""
    top = Path(os.path.realpath(shutil.which("node") or "/usr/bin/node")).parent.parent
    if top.is_relative_to("/usr") or Path.home().is_relative_to(top):
        return []
    return [f"~/{top.relative_to(Path.home())}" if top.is_relative_to(Path.home()) else str(top)]


def _generated(root: Path, sources: list[str]) -> list[str]:
    """Code among the sources that git ignores, such as a version file that a build wrote."""
    listing = ["git", "-c", "core.fsmonitor=false", "ls-files", "-z", "--others", "--ignored", "--exclude-standard"]
    folders = [source.removesuffix("/**") for source in sources]
    try:
        listed = subprocess.run([*listing, "--", *folders], cwd=root, capture_output=True, timeout=30).stdout
    except (OSError, subprocess.TimeoutExpired):
        return []
    kinds: dict[str, list[str]] = {}
    for name in filter(_GENERATED.matches, listed.decode(errors="replace").split("\0")):
        kinds.setdefault(f"{name.partition('/')[0]}/**/*{Path(name).suffix}", []).append(name)
    return [one for glob, names in kinds.items() for one in (names if len(names) <= _MOST_CARRIED else [glob])]


def _text(path: Path) -> str:
    return path.read_text("utf-8-sig", "replace") if path.is_file() else ""
