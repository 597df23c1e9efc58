"""Runs first inside a sandbox: opens a port there, hands it to the proxy outside, and becomes the command.

Its arguments are the descriptor of a socket to the proxy, and then the command. It uses only the standard library.
"""

import os
import signal
import socket
import sys

if __name__ == "__main__":
    with socket.create_server(("127.0.0.1", 0)) as port, socket.socket(fileno=int(sys.argv[1])) as outside:
        socket.send_fds(outside, [b"."], [port.fileno()])
        url = f"http://127.0.0.1:{port.getsockname()[1]}"
    for name in ("http_proxy", "https_proxy"):
        os.environ[name] = os.environ[name.upper()] = url
    # Python ignores these, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvp(sys.argv[2], sys.argv[2:])
    except OSError as error:
        print(f"{sys.argv[2]}: {error.strerror}", file=sys.stderr)
        sys.exit(127)
