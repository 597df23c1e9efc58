"""Who acts, where nobody is named."""

import getpass
import os


def system_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return f"uid-{os.getuid()}"
