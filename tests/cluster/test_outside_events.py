"""An event and a timer wake a run that Temporal holds."""

from support.agents import agent, call, calls, effects, final
from support.offices import history
from support.projects import ANA, BO
from support.servers import until

CODE = """
from checkrein import Wait

@tool(floor="auto_approve")
def build() -> Wait:
    note("build")
    return Wait("ci", timeout="1h")

@tool(read_only=True)
def rest() -> Wait:
    return Wait(timeout="1s")
"""


def test_a_run_waits_for_an_event_and_then_for_a_time(project, cluster_of):
    lines = calls(call("build")), calls(call("rest")), final()
    cluster = cluster_of(agent(project, *lines, tools=("build", "rest"), code=CODE))
    harness = cluster.harness
    cluster.worker()
    parked = harness.run_sync("support", "Ship it.", actor=ANA)
    assert (parked.status, parked.cause) == ("waiting", "event")

    def timers():
        started = (event.timer_started_event_attributes for event in history(cluster, parked.run).events)
        return [timer.start_to_fire_timeout.seconds for timer in started if timer.timer_id]

    assert 3000 < until(timers)[0] <= 3600

    harness.signal_sync(parked.run, "ci", data={"log": "all green"}, actor=BO)
    until(lambda: harness.result_sync(parked.run).status == "done")

    results = [event["content"]["value"] for event in harness.show_sync(parked.run)["events"] if "waited" in event]
    assert (results[0], list(results[1]), effects(project)) == ({"log": "all green"}, ["waited_until"], [["build"]])
    assert harness.audit_verify_sync().ok
