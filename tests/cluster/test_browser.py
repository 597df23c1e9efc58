"""A worker holds a browser's request, and the answer comes from another machine."""

from support.browsing import Site, browse, rule
from support.clusters import until
from support.projects import ANA, BO

MODEL = """
import re


def model(prompt):
    last = prompt.messages[-1].text
    if "Saved." in "".join(message.text for message in prompt.messages[-2:]):
        return "It is saved."
    if found := re.search(r'(\\w+) button "Save"', last):
        return {"calls": [{"tool": "click", "args": {"ref": found[1]}}]}
    return {"calls": [{"tool": "go_to", "args": {"url": "/"}}]}
"""


def test_a_request_leaves_once_after_an_answer_in_time_and_after_its_worker_was_stopped(project, cluster_of):
    with Site({"/": "<form method=post action=/saved><button>Save</button>", "/saved": "Saved."}) as site:
        browse(project, site, lambda _: "", browser='approval_wait = "5m"', more=rule())
        project.write("model.py", MODEL)
        project.config.write_text(project.config.read_text().replace("script.jsonl", "model.py:model"))
        cluster = cluster_of(project)
        harness, worker = cluster.harness, cluster.worker()

        def held():
            harness.run_sync("web", "Save.", actor=ANA, wait=False)
            return until(harness.approvals_sync)[0]

        done = harness.approve_sync(held().id, actor=BO, resume=True)
        assert (done.output, [one.path for one in site.requests].count("/"), len(site.posts)) == ("It is saved.", 1, 1)

        # A worker that drains does not sit out the wait.
        late = held()
        assert (worker.stop(), harness.result_sync(late.run).status, len(site.posts)) == (0, "waiting", 1)
        harness.approve_sync(late.id, actor=BO)
        cluster.worker(machine=worker.machine)
        until(lambda: harness.result_sync(late.run).status == "done")
        assert (len(site.posts), harness.approvals_sync(), harness.audit_verify_sync().ok) == (2, [], True)
