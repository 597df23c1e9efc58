"""Where an agent's commands run: bubblewrap, with one folder to write in and nothing of the user's to see."""

from checkrein.sandbox.isolation import Area, Sandbox
from checkrein.sandbox.process import Finished, readiness

__all__ = ["Area", "Finished", "Sandbox", "readiness"]
