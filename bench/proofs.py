"""How many of a hundred generated changes `policy diff` settles, and how soon."""

import statistics
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from random import Random

from measure import report

from checkrein.proofs.diff import diff

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support import policies

CHANGES = 100


def main() -> None:
    random, met, took = Random(7), Counter[str](), []
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(CHANGES):
            settings = policies.policy(random)
            old, new = (policies.harness(folder, **one) for one in (settings, policies.changed(random, settings)))
            began = time.process_time()
            met[diff(old._project, new._project).status] += 1
            took.append(time.process_time() - began)
    report(f"changes of {CHANGES} that are not settled", met["unknown"], 5, str(dict(met)))
    report("median seconds for a change", statistics.median(took), 1, f"the longest took {max(took):.1f}")
