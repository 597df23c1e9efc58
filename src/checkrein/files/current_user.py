"""The system's user, who is the actor where nobody is named."""

import getpass
import os


def system_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return f"uid-{os.getuid()}"
