"""What an agent may not change without a person: protected files, and the gates' own settings."""

from collections.abc import Iterable
from hashlib import sha256
from itertools import zip_longest
from pathlib import Path
from typing import Any

from checkrein.core.values import to_text
from checkrein.files.globs import Globs, digests
from checkrein.gates.gate import Gates
from checkrein.gates.runner import with_needs
from checkrein.kernel.run import Run
from checkrein.kernel.threads import call_blocking

_STEERING = Globs(
    [
        "**/{conftest,__init__,__main__,sitecustomize,usercustomize,setup,noxfile}.py",
        "**/*.pth",
        "**/{pytest.ini,.pytest.ini,pytest.toml,.pytest.toml,tox.ini,setup.cfg,pyproject.toml,.coveragerc}",
        "**/{package.json,tsconfig*.json,.npmrc,.babelrc*,.mocharc*,.nycrc*,.taprc,.gitignore,.gitattributes}",
        "**/{jest,vitest,vite,babel,ava,playwright}.{config,setup,workspace}.*",
        "**/{setupTests,setup,global-setup,globalSetup}.*",
        "**/__mocks__/**",
    ]
)
"""Files that a test runner obeys wherever it finds them. A new one could make any test pass."""


def snapshot(gates: Gates, names: list[str], root: Path, more: Iterable[list[str]] = ()) -> dict[str, Any]:
    """Taken when a run starts. It names its own globs, so that narrowing them later hides nothing."""
    names = with_needs(gates, names)
    configs = [gates[name].config for name in names if gates[name].config.protect]
    globs = [*(config.protect for config in configs), *filter(None, more)]
    free = {"allow_new": [config.allow_new for config in configs]} if any(one.allow_new for one in configs) else {}
    return {"gates": names, "globs": globs, **free, "digests": _digests(gates, names, globs, root)}


def may_be_added(before: dict[str, Any] | None, path: str) -> bool:
    """Whether the file is new since the snapshot, and every gate that protects it allows that."""
    if not before or "allow_new" not in before or path in before["digests"] or _STEERING.matches(path):
        return False
    pairs = zip_longest(before["globs"], before["allow_new"], fillvalue=list[str]())
    allowed = [Globs(free).matches(path) for protected, free in pairs if Globs(protected).matches(path)]
    return bool(allowed) and all(allowed)


def _digests(gates: Gates, names: list[str], globs: list[list[str]], root: Path) -> dict[str, str]:
    found = digests(root, sorted({path for patterns in globs for path in Globs(patterns).files(root)}))
    for name in (name for name in names if name in gates):
        settings = gates[name].config.model_dump_json(exclude={"defects"}, exclude_defaults=True)
        found[f"the settings of the gate {name}"] = sha256(settings.encode()).hexdigest()
    return {to_text(name): digest for name, digest in found.items()}


async def changes(run: Run, gates: Gates, before: dict[str, Any], root: Path) -> dict[str, str | None]:
    """The new digest of each thing that differs from a snapshot, or None for one that is gone. Raises OSError."""
    then = before["digests"]
    now = run.kernel.secrets.scrub(await call_blocking(lambda: _digests(gates, before["gates"], before["globs"], root)))
    differing = (name for name in sorted(then.keys() | now.keys()) if then.get(name) != now.get(name))
    return {name: now.get(name) for name in differing if not may_be_added(before, name)}


def format_changes(changed: dict[str, str | None], before: dict[str, Any]) -> dict[str, str]:
    then = before["digests"]
    return {name: "deleted" if new is None else "changed" if name in then else "added" for name, new in changed.items()}
