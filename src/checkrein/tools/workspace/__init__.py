"""Files and a shell in one folder, behind the sandbox's walls."""

from checkrein.tools.workspace.catalog import TOOLS, WORKSPACE
from checkrein.tools.workspace.permissions import Permissions
from checkrein.tools.workspace.toolset import Workspace

__all__ = ["TOOLS", "WORKSPACE", "Permissions", "Workspace"]
