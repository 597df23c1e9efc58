"""A run that an outage ended goes on with a worker, and its attachment reaches that worker."""

from checkrein import Attachment

from support.agents import agent, final
from support.attachments import png
from support.projects import ANA


def test_a_worker_takes_up_a_run_that_an_outage_ended(project, cluster_of):
    cluster = cluster_of(agent(project, {"fault": "unavailable"}, final(), model="retries = 0\nvision = true"))
    harness = cluster.harness
    cluster.worker()
    ended = harness.run_sync("support", "Read it.", actor=ANA, attachments=[Attachment(png(), "label.png")])
    assert (ended.status, ended.cause) == ("failed", "unavailable")
    assert harness.resume_sync(ended.run, actor=ANA).status == "done"
    assert [sent["messages"][0]["attachments"] for sent in harness.prompts_sync(ended.run)] == [["label.png"]] * 2
