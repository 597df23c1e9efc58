"""A script that runs one program, and sees that nothing it started lives on.

It ends the tree when the program exits or when its own standard input closes, which also happens if Checkrein is
killed. Linux hands it the orphans; elsewhere, an orphan that left the process group cannot be found.
"""

import ctypes
import os
import signal
import subprocess
import sys
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

PR_SET_CHILD_SUBREAPER = 36


def _parents() -> Iterator[tuple[int, int]]:
    if sys.platform == "linux":
        for pid in filter(str.isdigit, os.listdir("/proc")):
            with suppress(OSError, IndexError), open(f"/proc/{pid}/stat", "rb") as stat:
                yield int(pid), int(stat.read().rpartition(b")")[2].split()[1])
    else:
        listed = subprocess.run(["/bin/ps", "-Ao", "pid=,ppid="], capture_output=True).stdout
        yield from ((int(pid), int(parent)) for pid, parent in map(bytes.split, listed.splitlines()))


def _kill_descendants() -> bool:
    """Whether there was any that it may kill."""
    children = defaultdict(list)
    for pid, parent in _parents():
        children[parent].append(pid)
    tree, killed = children.pop(os.getpid(), []), False
    for pid in tree:
        tree += children.pop(pid, [])
        with suppress(OSError):
            os.kill(pid, signal.SIGKILL)
            killed = True
    return killed


def _kill_when_input_closes() -> None:
    os.read(0, 1)
    _kill_descendants()


def main(argv: list[str]) -> int:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        program = subprocess.Popen(argv, stdin=subprocess.DEVNULL, start_new_session=True)
    except OSError as error:
        print(f"{argv[0]}: {error.strerror}", file=sys.stderr)
        return 126
    threading.Thread(target=_kill_when_input_closes, daemon=True).start()
    while (ended := os.wait())[0] != program.pid:
        pass
    program.returncode = code = os.waitstatus_to_exitcode(ended[1])
    with suppress(OSError):
        os.killpg(program.pid, signal.SIGKILL)
    # Again and again, since one may have forked between the listing and the kill.
    with suppress(ChildProcessError):
        while _kill_descendants():
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
    return code if code >= 0 else 128 - code


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
