"""The command line. Heavy libraries are imported inside the commands that need them."""

import os
import sys


def main() -> None:
    if sys.argv[1:2] != ["hook"]:
        return _run()
    try:
        from checkrein.hosts.resident import client

        # A hook runs before every tool call, so it goes round the parser and all that the parser imports.
        return client.leave(*call) if (call := client.parse(sys.argv[2:])) else _run()
    except Exception as error:
        # To a host, any other exit means that the call may go ahead.
        print(f"checkrein hook failed: {type(error).__name__}: {error}", file=sys.stderr)
        sys.exit(2)


def _run() -> None:
    import atexit
    import gc

    # Imports leave little garbage, and searching them for it, as they load and at the exit, slows every command.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)

    from checkrein.cli.app import build_app

    # Results keep standard output to themselves: a program that the user's code starts gets standard error.
    sys.stdout = os.fdopen(os.dup(1), "w", encoding=sys.stdout.encoding)
    os.dup2(2, 1)
    build_app(*sys.argv[1:2])(prog_name="checkrein")
