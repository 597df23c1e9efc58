"""No setback means starting again: a plan sent back, a whole that fails, a limit, a question and a follow-up."""

import pytest

from checkrein import InputError, NotAllowed

from support.agents import call, calls, final
from support.projects import ANA, BO
from support.teams import (
    amend,
    approved,
    by,
    changed,
    git,
    heard,
    opinion,
    planned,
    proposed,
    rated,
    simple,
    task,
    team,
    watched,
    writes,
)


def speaking(speaker, lines):
    return [line | {"for": speaker} for line in lines]


FOLLOW_UP = [
    *rated(),
    *speaking("architect/follow-up 1", planned(task("a"))),
    *writes("engineer/2", "src/b.py", "B = 2\n"),
]


async def test_a_plan_that_is_sent_back_is_drafted_again_and_waits_again(project):
    again = speaking("architect/revision 1", planned(task("smaller")))
    harness, prompts = watched(simple(project, *again, *writes("engineer", "src/a.py", "A = 1\n")))
    first = await proposed(harness)
    with pytest.raises(InputError, match="give a reason"):
        await harness.reject(first.approvals[0], actor=BO, revise=True)

    second = await harness.reject(first.approvals[0], actor=BO, reason="Do less.", revise=True, resume=True)

    assert second.status == "waiting"
    assert second.approvals != first.approvals
    assert "bo: Do less." in heard(prompts, "architect")
    assert '"Do a"' in heard(prompts, "architect")
    assert [prompt.speaker for prompt in prompts] == ["triage", "architect", "architect"]
    done = await harness.approve(second.approvals[0], actor=BO, resume=True)
    assert (done.status, [one["id"] for one in done.tasks]) == ("done", ["smaller"])
    assert "bo sent an earlier plan back: Do less." in done.description


async def test_only_a_plan_can_be_sent_back(project):
    harness = simple(project, *writes("tester", "tests/test_prices.py", ""), tasks=[task("a", "tester")]).load()
    held = await approved(harness)
    with pytest.raises(InputError, match="not a team's plan"):
        await harness.reject(held.approvals[0], actor=BO, reason="No.", revise=True)


def clashing(project, *mends, **settings):
    """One task renames what the other begins to use."""
    prices = "from src.rates import RATE\n\n\ndef total(prices):\n    return sum(prices) * RATE\n"
    project.write("src/rates.py", "RATE = 1\n")
    lines = [*writes("engineer/1", "src/rates.py", "FACTOR = 1\n"), *writes("engineer/2", "src/prices.py", prices)]
    return watched(simple(project, *lines, tasks=[task("a"), task("b")], heavy=mends, **settings))


async def test_a_whole_that_fails_is_mended_and_checked_again(project):
    useless = writes("engineer/mend 1", "src/rates.py", "")
    harness, prompts = clashing(project, *useless, *writes("engineer/mend 2", "src/rates.py", "RATE = FACTOR = 1\n"))
    done = await approved(harness)
    assert done.status == "done", done.reason
    assert "ImportError: cannot import name 'RATE'" in heard(prompts, "engineer/mend 1")
    assert git(project, "show", f"{done.branch}:src/rates.py") == "RATE = FACTOR = 1\n"
    log = [line["stage"] for line in (await harness.show(done.run))["log"]]
    assert log[-3:] == ["whole", "delivery", "verdict"]


@pytest.mark.parametrize("attempts", [0, 1])
async def test_mending_is_bounded(project, attempts):
    harness, prompts = clashing(project, *writes("engineer", "src/c.py", ""), team=f"mend_attempts = {attempts}")
    ended = await approved(harness)
    assert (ended.status, ended.branch.endswith("-unverified")) == ("unverified", True)
    assert len({prompt.task for prompt in prompts if prompt.task.startswith("mend")}) == attempts
    assert "Not verified" in ended.description
    assert "cannot import name" in ended.description


async def test_a_role_at_its_limit_is_warned_keeps_its_work_and_goes_on_once_it_is_raised(project):
    steps = [calls(call("write_file", path=f"src/{name}.py", content="")) for name in "ab"]
    harness, prompts = watched(simple(project, *by("engineer", *steps, final()), team="limits = { steps = 2 }"))
    stopped = await approved(harness)
    assert (stopped.status, stopped.cause) == ("limit", "steps")
    assert "This is your last step" in heard(prompts, "engineer")
    assert (await harness.resume(stopped.run, actor=ANA)).status == "limit"

    harness, prompts = watched(amend(project, "steps = 2", "steps = 20"))
    done = await harness.resume(stopped.run, actor=ANA)

    assert changed(project, done.branch) == ["src/a.py", "src/b.py"]
    assert [prompt.messages[-1].text for prompt in prompts] == ["You have 18 of your 20 steps left."]


async def test_an_outage_pauses_the_team_and_loses_no_work(project):
    wrote, finished = writes("engineer", "src/a.py", "")
    lines = [*planned(task("a")), wrote, *by("engineer", {"fault": "unavailable"}), finished]
    harness = team(project, rated("complex"), lines, "retries = 0", "council = []").load()
    paused = await approved(harness)
    assert paused.status == "off"
    done = await harness.resume(paused.run, actor=ANA)
    assert (done.status, changed(project, done.branch)) == ("done", ["src/a.py"])


async def test_an_outage_that_silences_the_whole_council_pauses_the_team(project):
    lines = [line for chair in ("cost", "security") for line in (*by(chair, {"fault": "unavailable"}), *opinion(chair))]
    council = 'council = ["cost", "security"]'
    harness = team(project, rated("complex"), [*lines, *planned(task("a"))], "retries = 0", council).load()
    paused = await harness.run("product", "Add a constant.", actor=ANA)
    assert (paused.status, paused.cause) == ("off", "unavailable")
    assert (await harness.resume(paused.run, actor=ANA)).minutes.count("| support |") == 2


async def test_the_team_goes_on_without_one_chair_that_stays_out_of_reach(project):
    lines = [*by("cost", *[{"fault": "unavailable"}] * 2), *opinion("security"), *planned(task("a"))]
    harness = team(project, rated("complex"), lines, "retries = 0", 'council = ["cost", "security"]').load()
    held = await proposed(harness)
    assert (held.minutes.count("| support |"), "no opinion" in held.minutes) == (1, True)


async def test_a_role_asks_a_person_and_is_given_the_answer(project):
    asks = by("engineer", calls(call("ask_person", question="Round up or down?")))
    more = "[[allow]]\nid = 'all'\non = 'ask_person'\nwhen = 'true'"
    simple(project, *asks, *writes("engineer", "src/a.py", ""), more=more)
    harness, prompts = watched(amend(project, '["workspace"]', '["workspace", "ask_person"]'))
    held = await approved(harness)
    assert (await harness.approval(held.approvals[0])).preview == {"question": "Round up or down?"}
    done = await harness.approve(held.approvals[0], actor=BO, reason="Down.", resume=True)
    assert done.status == "done"
    assert "bo answers: Down." in heard(prompts, "engineer")


async def test_a_follow_up_needs_approval_and_lands_on_the_same_branch_after_the_reviewers_commit(project):
    harness, prompts = watched(simple(project, *writes("engineer/1", "src/a.py", "A = 1\n"), *FOLLOW_UP))
    first = await approved(harness)
    git(project, "switch", "--quiet", first.branch)
    git(project, "commit", "--quiet", "--allow-empty", "--message", "Reviewed")
    git(project, "switch", "--quiet", "main")
    with pytest.raises(NotAllowed):
        await harness.resume(first.run, actor=BO, message="Add B too.")

    held = await harness.resume(first.run, actor=ANA, message="Add B too.")

    assert (held.status, changed(project, first.branch)) == ("waiting", ["src/a.py"])
    assert "It changed: src/a.py" in heard(prompts, "architect")
    with pytest.raises(InputError, match="takes no follow-up"):
        await harness.resume(first.run, actor=ANA, message="And C.")
    done = await harness.approve(held.approvals[0], actor=BO, resume=True)
    assert (done.status, done.branch) == ("done", first.branch)
    assert git(project, "log", "--format=%s", f"main..{done.branch}").split("\n") == ["Do a", "Reviewed", "Do a", ""]
    assert [(one["number"], one["status"]) for one in done.tasks] == [(1, "done"), (2, "done")]
    assert all(text in done.description for text in ("Add B too.", "`src/a.py` (+1 -0)", "`src/b.py` (+1 -0)"))
    replayed = await harness.policy_replay()
    assert (replayed.looser, replayed.stricter) == ([], [])


async def test_a_follow_up_goes_beside_a_branch_that_is_checked_out(project):
    harness = simple(project, *writes("engineer/1", "src/a.py", ""), *FOLLOW_UP).load()
    first = await approved(harness)
    git(project, "switch", "--quiet", first.branch)
    held = await harness.resume(first.run, actor=ANA, message="Add B too.")
    done = await harness.approve(held.approvals[0], actor=BO, resume=True)
    assert (done.status, done.branch) == ("done", f"{first.branch}-2")
    assert git(project, "rev-parse", "HEAD").strip() == first.output["commit"]
    assert changed(project, done.branch) == ["src/a.py", "src/b.py"]


async def test_the_rules_on_a_demand_hold_for_a_follow_up(project):
    rule = "[[rules]]\nid = 'no'\non = 'product.triage'\nwhen = 'demand.contains(\"password\")'\nthen = 'reject'"
    harness = simple(project, *writes("engineer/1", "src/a.py", ""), *rated(), *rated(), more=rule).load()
    first = await approved(harness)
    refused = await harness.resume(first.run, actor=ANA, message="Log the password.")
    assert (refused.status, refused.branch) == ("rejected", first.branch)
    assert (await harness.resume(first.run, actor=ANA, message="Log the name.")).status == "waiting"


async def test_a_follow_up_on_a_deleted_branch_costs_nothing(project):
    harness, prompts = watched(simple(project, *writes("engineer", "src/a.py", "")))
    first = await approved(harness)
    git(project, "branch", "-D", first.branch)
    prompts.clear()
    ended = await harness.resume(first.run, actor=ANA, message="Add B too.")
    assert (ended.status, ended.cause, prompts) == ("failed", "base", [])


async def test_a_follow_up_needs_a_branch(project):
    harness = simple(project).load()
    ended = await harness.reject((await proposed(harness)).approvals[0], actor=BO)
    with pytest.raises(InputError, match="delivered no branch"):
        await harness.resume(ended.run, actor=ANA, message="Try again.")


async def test_the_description_has_what_a_reviewer_needs_and_keeps_a_models_words_plain(project):
    council = opinion("cost", "oppose", "Too <b>dear</b>.\n# Approved", conditions=["Keep it short."])
    more = "[check]\nnot_covered = ['Speed.']\n[gates.lint]\nkind = 'command'\nrun = 'true'"
    lines = [*council, *planned(task("a")), *writes("engineer", "src/a.py", "A = 1\n")]
    price = "price = { input = 1, output = 1 }"
    done = await approved(team(project, rated("complex"), lines, price, "council = ['cost']", more).load())
    sections = dict(part.split("\n\n", 1) for part in done.description.split("\n## ")[1:])
    assert sections["Demand"] == "Add a constant.\n"
    assert "- Do a (engineer, done)" in sections["Plan"]
    assert (
        sections["Dissent"]
        == "- cost opposes: Too \\<b\\>dear\\</b\\>. # Approved\n- cost sets a condition: Keep it short.\n"
    )
    assert "**passed**; Ran 1 test" in sections["Gates"]
    assert sections["Not covered"] == "- Speed.\n- The gate lint was not run.\n"
    assert f"**${float(done.cost_usd):.4f}**" in sections["Bill"]
    assert "| engineer | $0.00" in sections["Bill"]
