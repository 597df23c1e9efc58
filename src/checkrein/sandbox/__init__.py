"""Where an agent's commands run: bubblewrap, with one folder to write in and nothing of the user's to see."""

from checkrein.sandbox.isolation import Area, Sandbox
from checkrein.sandbox.process import Finished, readiness
from checkrein.sandbox.proxy import Proxy

__all__ = ["Area", "Finished", "Proxy", "Sandbox", "readiness"]
