"""Tells where gates are running: the system, CI and the commit."""

import os
import platform
import subprocess
from pathlib import Path

from checkrein.config import GateConfig
from checkrein.core.events import Environment
from checkrein.kernel.switch import is_set
from checkrein.kernel.threads import call_blocking


def counts_here(config: GateConfig) -> bool:
    if config.counts_in is None:
        return True
    name, equals, value = (part.strip() for part in config.counts_in.partition("="))
    return os.environ.get(name, "").strip().lower() == value.lower() if equals else is_set(name)


async def where(root: Path) -> Environment:
    in_ci = any(map(is_set, ("CI", "JENKINS_URL", "TEAMCITY_VERSION", "TF_BUILD")))
    system = f"{platform.system()} {platform.machine()}"
    return {"system": system, "ci": in_ci, "commit": await call_blocking(lambda: _commit(root))}


def _commit(root: Path) -> str | None:
    try:
        head = ["git", "rev-parse", "--verify", "--quiet", "HEAD"]
        return subprocess.run(head, cwd=root, capture_output=True, text=True, timeout=10).stdout.strip() or None
    except (OSError, subprocess.TimeoutExpired):
        return None
