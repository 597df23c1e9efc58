"""What an agent may not change without a person: protected files, and the gates' own settings."""

from collections.abc import Iterable
from hashlib import sha256
from pathlib import Path
from typing import Any

from checkrein.core.values import to_text
from checkrein.files.globs import Globs, digests
from checkrein.gates.gate import Gates
from checkrein.gates.runner import with_needs
from checkrein.kernel.run import Run
from checkrein.kernel.threads import call_blocking


def snapshot(gates: Gates, names: list[str], root: Path, more: Iterable[list[str]] = ()) -> dict[str, Any]:
    """Taken when a run starts. It names its own globs, so that narrowing them later hides nothing."""
    names = with_needs(gates, names)
    globs = [patterns for patterns in (*(gates[name].config.protect for name in names), *more) if patterns]
    return {"gates": names, "globs": globs, "digests": _digests(gates, names, globs, root)}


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
    return {name: now.get(name) for name in sorted(then.keys() | now.keys()) if then.get(name) != now.get(name)}


def format_changes(changed: dict[str, str | None], before: dict[str, Any]) -> dict[str, str]:
    then = before["digests"]
    return {name: "deleted" if new is None else "changed" if name in then else "added" for name, new in changed.items()}
