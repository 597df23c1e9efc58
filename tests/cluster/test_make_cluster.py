import json
import os
import re
import signal
import subprocess
import sys
from itertools import takewhile
from pathlib import Path

import pytest

from support.projects import ROOT

# The commands of docs/deployment.md, into a second database of the same server.
RESTORE = """
checkrein audit checkpoint > checkpoint.json
pg_dump --format custom --file journal.dump "$CHECKREIN_DB"
psql --quiet --command "CREATE DATABASE restored" "$CHECKREIN_DB"
export CHECKREIN_DB=${CHECKREIN_DB%/*}/restored
pg_restore --single-transaction --no-owner --dbname "$CHECKREIN_DB" journal.dump
checkrein audit verify --checkpoint checkpoint.json --json
"""


def test_the_cluster_finishes_a_run_without_one_worker_is_backed_up_and_leaves_nothing_behind():
    command = [sys.executable, ROOT / "scripts/cluster.py", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True) as cluster:
        try:
            said = "".join(takewhile(lambda line: "Ctrl-C" not in line, cluster.stdout))
            settings, run, kill = re.search(r"  \. (\S+).*undo (\w+).*(kill -9 \d+)", said, re.DOTALL).groups()

            def shell(lines):
                ran = subprocess.run(["sh", "-ec", f". {settings}\n{lines}"], capture_output=True, text=True)
                assert ran.returncode == 0, ran.stdout + ran.stderr
                return json.loads(ran.stdout)

            assert "/sign-in?code=" in said
            assert shell(f"{kill}\ncheckrein approve {run}-1 --as admin --resume --json")["status"] == "done"
            assert shell(RESTORE)["checkpoint"]
        finally:
            os.killpg(cluster.pid, signal.SIGINT)
        assert "Everything is stopped" in cluster.stdout.read()
    assert cluster.returncode == 0
    assert not Path(settings).exists()
    with pytest.raises(ProcessLookupError):
        os.killpg(cluster.pid, 0)
