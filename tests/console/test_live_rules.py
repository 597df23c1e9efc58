"""An approval's card shows what was looked up, the quota's total, the preview, and who must confirm."""

from support.consoles import serving
from support.worlds import LOOKUP, QUOTA, RISKY, World, pay, pending

CONFIRMED = '[tools.pay]\nconfirm = true\npreview = "tools.py:describe"\n'
DESCRIBE = "def describe(amount: float) -> str:\n    return f'Pay <b>{amount:.2f}</b>'"


def test_staff_see_the_grounds_and_the_requester_only_what_they_confirm(project):
    world = World(project, LOOKUP + RISKY + 'approvers = ["risk"]\n' + QUOTA + CONFIRMED, code=DESCRIBE)
    (approval,) = world.play(pay(600), deps={7: pending(risk=93817)}).approvals
    with world.opened() as harness, serving(harness) as console:
        for name in ("ana", "bo"):
            console.add(name, "approver")
        staffs, customers = (console.client(name).get(f"/approvals/{approval}").text for name in ("bo", "ana"))
        flow = console.client("viewer").get("/flows/support").text
    for page in (staffs, customers):
        assert "Pay &lt;b&gt;600.00&lt;/b&gt;" in page
        assert "Needs confirmation by ana" in page
        assert 'value="approve"' in page
    assert ("600 of 500" in staffs, "93817" in staffs) == (True, True)
    assert ("600 of 500" in customers, "93817" in customers) == (False, False)
    assert "It allows 500 within 1 day" in flow
