"""The command line, as `python -m checkrein`."""

import sys

# `python -m` puts the working folder first, where an agent may have written a `json.py`.
if not sys.flags.safe_path:
    del sys.path[0]

from checkrein.cli import main

main()
