"""A command imports what it uses. How long it then takes to start is measured by `make bench`."""

import subprocess
import sys

import pytest

LISTS_MODULES = """
import atexit, sys
from checkrein.cli import main
atexit.register(lambda: print("modules:", *sys.modules, file=sys.stderr))
main()
"""
UNUSED = {
    *("sqlalchemy", "alembic", "rich.console", "httpx2", "pydantic_ai", "tree_sitter"),
    *(f"checkrein.{name}" for name in ("cli.serve", "manifest.schema", "flows.agent.loop", "flows.team.flow")),
}


@pytest.mark.parametrize("command", ["check", "runs", "approvals", "costs"])
def test_a_project_of_gates_loads_no_flow_no_migration_and_no_other_command(project, command):
    (project.root / "checkrein.toml").write_text('[gates.fine]\nkind = "command"\nrun = "true"\n')
    assert project.cli("check").code == 0
    ran = subprocess.run(
        [sys.executable, "-c", LISTS_MODULES, command], cwd=project.root, capture_output=True, text=True, check=True
    )
    loaded = set(ran.stderr.rpartition("modules:")[2].split())
    assert "checkrein.harness" in loaded
    assert loaded & UNUSED == set()
