"""Quotas on the requests that leave the browser, and on the calls that set them off."""

import asyncio

import pytest

from checkrein.kernel import quotas

from support.browsing import Site, Surfer, browse, click, go_to, load, quota, type_in
from support.projects import ANA, BO

PAID = "has(request.fields.sum) ? double(request.fields.sum) : 0.0"


@pytest.fixture
def site():
    form = """<form method=post action=/paid><input name=sum aria-label=Sum>
        <input type=hidden name=tag value=a><input type=hidden name=tag value=b><button>Pay</button></form>"""
    with Site({"/": form, "/paid": (303, {"Location": "/"}, "")}) as site:
        yield site


def paid(site):
    return [post.fields["sum"] for post in site.posts]


@pytest.mark.databases("sqlite", "postgres")
async def test_a_request_counts_once_and_only_a_person_passes_the_limit(project, site):
    model = Surfer(go_to("/"), type_in("Sum", "60", submit=True), type_in("Sum", "50"), click("Pay"))
    # Enter counts as one click. The held one is made twice, and must count once.
    more = quota(PAID, 100) + quota("1", 2, "reject", on="click", id="clicks")
    harness = browse(project, site, model, browser='approval_wait = "0s"', more=more)
    await harness.run("web", "Pay twice.", actor=ANA)
    [held] = await harness.approvals()
    assert (paid(site), [(one["amount"], one["total"]) for one in held.quotas]) == (["60"], [("50", "110")])
    result = await harness.approve(held.id, actor=BO, resume=True)
    assert (result.status, paid(site)) == ("done", ["60", "50"])
    assert (await harness.audit_verify()).ok


@pytest.mark.databases("postgres")
async def test_a_request_that_loses_the_room_to_another_run_is_ruled_on_afresh(project, site, monkeypatch):
    measure, measured, both = quotas.measure, [], asyncio.Event()

    async def side_by_side(*args):
        totals = await measure(*args)
        measured.extend(one for one in totals if one["amount"] != "0")
        if len(measured) >= 2:
            both.set()
        if totals[0]["amount"] != "0":
            await both.wait()
        return totals

    monkeypatch.setattr(quotas, "measure", side_by_side)
    models = [Surfer(go_to("/"), type_in("Sum", "60", submit=True)) for _ in range(2)]
    browse(project, site, models[0], browser='approval_wait = "0s"', more=quota(PAID, 100))
    results = await asyncio.gather(*(load(project, model).run("web", "Pay.", actor=ANA) for model in models))
    assert (sorted(result.status for result in results), paid(site)) == (["done", "waiting"], ["60"])
