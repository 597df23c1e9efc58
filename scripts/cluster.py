"""PostgreSQL, Temporal, two workers and the console on loopback, around a copy of the refund agent."""

import os
import secrets
import shlex
import shutil
import signal
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests"))
from checkrein import Actor  # noqa: E402

from support import postgres  # noqa: E402
from support.clusters import Cluster, Temporal  # noqa: E402
from support.projects import Project  # noqa: E402

ADVICE = """
PostgreSQL, Temporal, two workers (processes {first} and {second}) and the console are running.

A refund waits for you. Sign in, confirm it, and a worker finishes the run:
  {link}

In another terminal:
  . {settings}
  checkrein runs
  checkrein undo {run}    # once it is done, so that the order can be refunded again
  kill -9 {first}    # the other worker carries on
  checkrein run tour "My teapot came broken."
  checkrein audit verify

Ctrl-C stops everything, and deletes the runs."""


def serve(stack: ExitStack, port: str) -> None:
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="checkrein-cluster-")))
    project = Project(folder / "support")
    shutil.copytree(ROOT / "examples/support", project.root, ignore=shutil.ignore_patterns(".checkrein", "shop.db"))
    postgres.PASSWORD = secrets.token_hex(16)
    servers = stack.enter_context(postgres.Server()), stack.enter_context(Temporal())
    cluster = stack.enter_context(Cluster(project, *servers, shared=("shop.db",)))
    me = Actor("admin")
    cluster.harness.token_add_sync(me.id, "admin", actor=me)
    console = cluster.start("serve", "--port", port)
    first, second = cluster.workers(2)
    try:
        console.says("The console is at")
    except AssertionError:
        sys.exit(f"{console.log.strip()}\nFor another port: make cluster PORT=8001")
    url = next(word for word in console.log.replace('"', " ").split() if word.startswith("http://")).rstrip(",")

    result = cluster.harness.run_sync("tour", "My teapot came broken.", actor=me)
    if result.status != "waiting":
        sys.exit(f"The example's run is {result.status}: {result.reason}")
    lines = [f"export {name}={shlex.quote(value)}" for name, value in cluster.env.items()]
    lines += [
        f'export PATH={shlex.quote(str(Path(sys.executable).parent))}:"$PATH"',
        f"cd {shlex.quote(str(project.root))}",
    ]
    (settings := folder / "settings.sh").write_text("\n".join(lines) + "\n")
    link = cluster.harness.token_link_sync(me.id, url, actor=me)
    print(ADVICE.format(first=first.pid, second=second.pid, link=link, settings=settings, run=result.run), flush=True)
    while True:
        time.sleep(3600)


def main() -> None:
    stops = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

    def stop(*_: object) -> None:
        # A second signal must not cut the clearing up short.
        for number in stops:
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    for name in [name for name in os.environ if name.startswith("CHECKREIN_")]:
        del os.environ[name]
    for number in stops:
        signal.signal(number, stop)
    print("Starting PostgreSQL, Temporal, two workers and the console.", flush=True)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        serve(stack, sys.argv[1])
    print("\nEverything is stopped.")


if __name__ == "__main__":
    main()
