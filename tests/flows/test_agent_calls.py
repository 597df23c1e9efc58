"""What becomes of each call that the model proposes, and of its final answer."""

import json
import threading

import pytest

from checkrein import Actor, InputError, NotAllowed

from support.agents import call, calls, effects, final
from support.projects import BO, says
from support.rigs import Rig, statuses

MAIL, LOOKUP = call("send_mail", to="ana@shop.example"), call("lookup", order=7)
TICKET = {
    "type": "object",
    "properties": {"ticket": {"type": "string"}, "customer": {"type": "string"}},
    "required": ["ticket", "customer"],
}


def rule(when, then, on="send_mail"):
    return f"[[rules]]\nid = 'mine'\non = '{on}'\nwhen = '''{when}'''\nthen = '{then}'\nreason = 'Not like that.'\n"


def test_results_go_back_to_the_model_and_its_answer_is_the_output(project):
    rig = Rig(project, calls(LOOKUP), calls(MAIL), final())
    result = rig.run()
    assert (result.status, result.output, result.steps, result.verified) == ("done", "All done.", 3, False)
    assert json.loads(rig.told()[0])["total"] == 80
    assert rig.told()[1] == "sent"
    assert result.history[0] == {"tool": "lookup", "args": {"order": 7}, "status": "done"}


@pytest.mark.parametrize(
    ("proposed", "said"),
    [
        (call("send_male", to="a"), "send_mail"),
        (call("send_mail"), "to"),
        (call("send_mail", to=7), "bad arguments"),
        (call("send_mail", to="a", cc="b"), "cc"),
        (call("lookup", order="7"), "order"),
        (call("lookup", order=True), "order"),
        ({"tool": "send_mail", "args": '["a"]'}, "bad arguments"),
        ({"tool": "send_mail", "args": "null"}, "bad arguments"),
    ],
)
def test_a_bad_call_goes_back_as_an_error_and_the_others_run(project, proposed, said):
    rig = Rig(project, calls(proposed, MAIL), final())
    assert rig.run().status == "done"
    error, sent = rig.told()
    assert error.startswith("Error: ")
    assert said in error
    assert (sent, len(effects(project))) == ("sent", 1)


@pytest.mark.parametrize("stop", ["cut_off", "finished"])
def test_nothing_of_an_answer_with_a_cut_call_runs(project, stop):
    rig = Rig(project, calls(MAIL, {"tool": "send_mail", "args": '{"to": ["a", "b"'}, stop=stop), final())
    assert (rig.run().steps, effects(project)) == (2, [])
    assert "cut off" in rig.told("user")[-1]


@pytest.mark.parametrize(
    ("body", "said", "status"),
    [
        ("raise KeyError('shelf')", "Error: KeyError: 'shelf'", "failed"),
        ("raise SystemExit(3)", "Error: SystemExit: 3", "failed"),
        ("return object()", "The call took effect, but", "done"),
        ("return None", "null", "done"),
        ("return ''", '""', "done"),
    ],
)
@pytest.mark.parametrize("kind", ["def", "async def"])
def test_whatever_a_tool_does_the_model_is_told(project, kind, body, said, status):
    code = f"@tool(floor='auto_approve')\n{kind} odd():\n    {body}\n"
    rig = Rig(project, calls(call("odd")), final(), tools=["odd"], code=code)
    assert statuses(rig.run()) == [status]
    assert rig.told()[0].startswith(said)


@pytest.mark.parametrize(
    "hangs",
    ["def slow(c: Context):\n    c.deps.wait(60)", "async def slow():\n    await asyncio.Event().wait()"],
)
@pytest.mark.parametrize(
    ("option", "after"), [("read_only=True", ["unknown", "unknown"]), ("floor='auto_approve'", ["unknown", "waiting"])]
)
def test_a_timeout_goes_back_and_an_effect_is_not_tried_again_without_a_person(project, hangs, option, after):
    code = f"import asyncio\nfrom checkrein import Context\n@tool({option}, timeout=0.02)\n{hangs}\n"
    rig = Rig(project, calls(call("slow")), calls(call("slow")), final(), tools=["slow"], code=code)
    result = rig.run(deps=(release := threading.Event()))
    release.set()
    assert statuses(result) == after
    assert "did not finish" in rig.told()[0]


MEETING = """
from checkrein import Context

@tool(read_only=True)
def meet(n: int, context: Context) -> int:
    context.deps.wait(20)
    note("meet")
    return n
"""


def test_reads_run_side_by_side_but_never_across_an_effect(project):
    turn = calls(*(call("meet", n=n) for n in (1, 2)), MAIL, *(call("meet", n=n) for n in (3, 4)))
    rig = Rig(project, turn, final(), tools=["meet", "send_mail"], code=MEETING)
    rig.run(deps=threading.Barrier(2))
    assert rig.told() == ["1", "2", "sent", "3", "4"]
    assert [effect[0] for effect in effects(project)] == ["meet", "meet", "send_mail", "meet", "meet"]


def test_a_tool_gets_the_context_and_the_model_cannot_give_it(project):
    code = """
    from checkrein import Context

    @tool(read_only=True)
    def who(context: Context):
        return [context.actor.id, context.actor.tenant, context.deps, context.run, context.idempotency_key]
    """
    rig = Rig(project, calls(call("who"), call("who"), call("who", context="x")), final(), tools=["who"], code=code)
    result = rig.run(actor=Actor("cy", tenant="acme"), deps="shop")
    first, second = map(json.loads, rig.told()[:2])
    assert first[:4] == ["cy", "acme", "shop", result.run]
    assert first[4] != second[4]
    assert "bad arguments" in rig.told()[2]
    assert "context" not in json.dumps(rig.model.prompts[0].tools[0].schema)


@pytest.mark.parametrize("then", ["reject", "request_more_info"])
def test_a_rule_holds_a_call_to_the_input_and_the_model_gets_its_reason(project, then):
    project.write("ticket.json", TICKET)
    turn = calls(call("send_mail", to="eve"), call("send_mail", to="ana"))
    rig = Rig(project, turn, final(), flow='input = "ticket.json"', more=rule("args.to != input.customer", then))
    assert statuses(rig.run(input={"ticket": "t1", "customer": "ana"})) == ["rejected", "done"]
    assert effects(project) == [["send_mail", "ana"]]
    assert "Not like that." in rig.told()[0]
    assert '"t1"' in rig.model.prompts[-1].instructions


@pytest.mark.parametrize(
    ("goal", "given"), [("Go.", None), ("Go.", {"ticket": 1}), (" ", {"ticket": "", "customer": ""})]
)
def test_a_bad_goal_or_input_starts_no_run(project, goal, given):
    project.write("ticket.json", TICKET)
    rig = Rig(project, final(), flow='input = "ticket.json"')
    with pytest.raises(InputError):
        rig.run(goal, input=given)
    assert (rig.do("runs"), rig.model.prompts) == ([], [])


def test_a_redelivered_ticket_starts_no_second_run(project):
    project.write("ticket.json", TICKET)
    rig = Rig(project, calls(MAIL), final(), flow='input = "ticket.json"\nid_field = "ticket"')
    ticket = {"ticket": "t1", "customer": "ana"}
    first, second = rig.run(input=ticket), rig.run(input=ticket)
    assert (second.run, second.repeat, second.output, len(effects(project))) == (first.run, True, "All done.", 1)
    assert rig.run(input=ticket, again=True).run != first.run
    assert not rig.run(input=ticket, actor=Actor("ana", tenant="acme")).repeat


@pytest.mark.parametrize(
    ("steps", "status", "output"), [(3, "done", {"ticket": "t", "customer": "c"}), (2, "limit", None)]
)
def test_only_an_answer_that_fits_its_contract_is_the_output(project, steps, status, output):
    project.write("ticket.json", TICKET)
    lines = final("Done!"), says({"ticket": "t"}), says({"ticket": "t", "customer": "c"})
    rig = Rig(project, *lines, flow=f'answer = "ticket.json"\nlimits = {{ steps = {steps} }}')
    result = rig.run()
    assert (result.status, result.output) == (status, output)
    assert "cannot be used" in rig.told("user")[-1]


@pytest.mark.parametrize(
    ("line", "status"),
    [(final(stop="refused"), "refused"), (final(stop="unknown"), "failed"), ({"fault": "denied"}, "off")],
)
def test_a_model_that_gives_no_answer_ends_the_run_with_its_history(project, line, status):
    result = Rig(project, calls(MAIL), line).run()
    assert (result.status, result.output, statuses(result), result.steps) == (status, None, ["done"], 1)


def test_a_follow_up_goes_on_with_the_conversation_and_fresh_limits(project):
    rig = Rig(project, calls(LOOKUP), final("80."), calls(MAIL), final("Sent."), flow="limits = { steps = 2 }")
    run = rig.run().run
    with pytest.raises(NotAllowed, match="only they"):
        rig.do("resume", run, message="Mail it.", actor=BO)
    result = rig.do("resume", run, message="Mail it.")
    assert (result.run, result.status, result.output, result.steps) == (run, "done", "Sent.", 4)
    assert rig.told("user") == ["Refund order 7.", "Mail it."]
    assert "80." in rig.told("model")


def test_a_follow_up_drops_the_calls_that_a_limit_stopped(project):
    rig = Rig(project, calls(LOOKUP, MAIL), final(), flow="limits = { tool_calls = 1 }")
    assert rig.do("resume", rig.run().run, message="Never mind.").status == "done"
    assert effects(project) == []
    assert "was not run" in rig.told()[1]


def test_a_waiting_run_takes_no_follow_up(project):
    rig = Rig(project, calls(call("refund", order=7, amount=5)))
    with pytest.raises(InputError, match="is waiting"):
        rig.do("resume", rig.run().run, message="Hurry.")


MEANWHILE = """
from checkrein import Context

@tool(floor="auto_approve", undo=lambda args, result: note("undone"))
def meanwhile(context: Context) -> str:
    context.deps(context.run)
    note("meanwhile")
    return "ok"
"""


@pytest.mark.parametrize(
    ("name", "next_call"), [("support", MAIL), ("send_mail", MAIL), ("lookup", LOOKUP), ("main", MAIL)]
)
def test_the_switch_stops_a_run_before_its_next_call_and_it_can_go_on(project, name, next_call):
    lines = calls(call("meanwhile")), calls(next_call, next_call), final()
    rig = Rig(project, *lines, tools=["meanwhile", "send_mail", "lookup"], code=MEANWHILE)
    result = rig.run(deps=lambda _: rig.do("off", name))
    assert (result.status, statuses(result).count("done"), effects(project)) == ("off", 1, [["meanwhile"]])
    assert rig.do("resume", result.run).status == "off"
    rig.do("on", name)
    result = rig.do("resume", result.run)
    assert (result.status, statuses(result), len(rig.model.prompts)) == ("done", ["done"] * 3, 3)


def test_a_cancel_stops_the_next_call_and_the_one_under_way_is_kept_for_undo(project):
    rig = Rig(project, calls(call("meanwhile"), MAIL), final(), tools=["meanwhile", "send_mail"], code=MEANWHILE)
    result = rig.run(deps=lambda run: rig.do("cancel", run))
    assert (result.status, statuses(result), len(rig.model.prompts)) == ("cancelled", ["done"], 1)
    assert rig.do("resume", result.run).status == "cancelled"
    assert rig.do("undo", result.run).status == "undone"
    assert effects(project) == [["meanwhile"], ["undone"]]
    assert rig.do("audit_verify").ok


def test_an_approval_given_while_the_turn_is_under_way_is_taken_up(project):
    turn = calls(call("refund", order=7, amount=5), call("meanwhile"))
    rig = Rig(project, turn, final(), tools=["meanwhile", "refund"], code=MEANWHILE)
    assert rig.run(deps=lambda run: rig.do("approve", f"{run}-1", actor=BO)).status == "done"
    assert effects(project) == [["meanwhile"], ["refund", 7, 5]]


ONE_SESSION = """
import asyncio

busy = []

@tool(read_only=True)
async def lookup(order: int) -> int:
    busy.append(order)
    await asyncio.sleep(0.02)
    if busy != [order]:
        raise RuntimeError("the session is in use")
    return busy.pop()
"""


@pytest.mark.parametrize(("model", "status"), [("", "failed"), ("settings = { parallel_tool_calls = false }", "done")])
def test_reads_that_share_a_session_can_be_run_one_at_a_time(project, model, status):
    rig = Rig(
        project, calls(*(call("lookup", order=order) for order in range(3))), final(), code=ONE_SESSION, model=model
    )
    assert statuses(rig.run()) == [status] * 3
