"""Widgets from npm, worked by a model that knows only what it is sent."""

import json

import pytest

from support.browsing import Surfer, browse, click, go_to, load, on, ref_of, rule, step, type_in
from support.projects import ANA, BO
from support.widgets import widget_site

CODE = "def f(x):\n    if x:\n        return [1,  2]\n\n    return (\n"


@pytest.fixture
def site():
    with widget_site() as site:
        yield site


async def approved_late(project, site, *steps):
    """Only the last step sends anything, and a new browser has to find its way back to it."""
    model = Surfer(*steps)
    result = await browse(project, site, model, browser='approval_wait = "0s"', more=rule()).run(
        "web", "Do.", actor=ANA
    )
    assert result.status == "waiting", model.results[-1]
    result = await load(project, model).approve(result.approvals[0], actor=BO, resume=True)
    assert (result.status, "Saved." in model.results[-1]) == ("done", True), model.results[-1]
    [request] = [request for request in site.requests if request.method != "GET"]
    return request, model


async def test_jquery_uis_datepicker_slider_and_sortable_list(project, site):
    request, model = await approved_late(
        project,
        site,
        go_to("/jquery-ui"),
        lambda text: step("click", ref=ref_of(text, "Cake"), drag_to=ref_of(text, "Soup")),
        on("click", row="(slider handle", path=[[208, 8]]),
        on("press", row="(slider handle", key="ArrowRight", times=2),
        click("Day"),
        click("Next"),
        click("14"),
        click("Book"),
    )
    assert request.fields == {"day": "2031-02-14", "guests": "12", "courses": "Cake,Soup,Fish"}
    assert '"Day" readonly]' in model.results[0]
    assert model.results[4].index("January") < model.results[4].index("Guests")


async def test_material_uis_select_slider_and_dialog(project, site):
    choosing = [click("Plan", "combobox"), click("Team", "option"), type_in("Seats", "23"), click("Change")]
    steps = [go_to("/material-ui"), *choosing, type_in("Reason", "Growth"), click("Confirm")]
    request, model = await approved_late(project, site, *steps)
    assert json.loads(request.body) == {"plan": "Team", "seats": 23, "reason": "Growth"}
    assert ('"Pay" disabled]' in model.results[0], model.results[1].count("Company")) == (True, 1)
    assert ("Plan\n(dialog: Change the plan?)" in model.results[4], "(dialog" in model.results[-1]) == (True, False)


@pytest.mark.parametrize("editor", ["monaco", "codemirror"])
async def test_a_code_editor_gets_exactly_the_text_also_in_a_new_browser(project, site, editor):
    opening = [go_to(f"/{editor}"), step("wait", text="old = 1")]
    request, model = await approved_late(project, site, *opening, on("type", role="textbox", text=CODE), click("Save"))
    assert request.fields["code"] == CODE.replace("\n", "\r\n")
    assert f"(code editor) = {json.dumps(CODE)}]" in model.results[2]
