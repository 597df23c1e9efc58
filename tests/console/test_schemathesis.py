"""Requests made from our own OpenAPI document, right and wrong, get answers that the document describes."""

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import content_type_conformance, response_schema_conformance

from support.consoles import serving
from support.projects import Project, request
from support.shops import decide, hold, ok, shop

CHECKS = [not_a_server_error, content_type_conformance, response_schema_conformance]
FLOWS = {"suggest": "title", "accept": "title", "run": "support"}
BODIES = {"decide": {"request": request()}, "suggest": {"input": request()}, "run": {"goal": "Refund 7."}}


@pytest.fixture(scope="module")
def console(tmp_path_factory):
    with serving(shop(Project(tmp_path_factory.mktemp("shop"))).load(), deps=[]) as console:
        yield console


@pytest.mark.parametrize("mode", list(schemathesis.GenerationMode))
def test_no_request_gets_a_server_error_or_an_undescribed_answer(console, mode):
    admin, headers = console.client("admin"), {"Authorization": f"Bearer {console.tokens['admin']}"}
    schema = schemathesis.openapi.from_dict(ok(admin.get("/openapi.json")))
    answered = set()

    def attempt(case):
        response = case.call_and_validate(base_url=console.url, headers=headers, checks=CHECKS)
        if response.status_code == 200:
            answered.add(case.operation.definition.raw["operationId"])

    for found in schema.get_all_operations():
        operation = found.ok()
        if (verb := operation.definition.raw["operationId"]) in ("events", "chat_follow"):  # These wait for news.
            continue
        # Made-up ids only ever find nothing, so each request is sent with real ones as well.
        known = {
            "name": "support" if "/chat/" in operation.path else FLOWS.get(verb, "infra"),
            "id": "c-1",
            "run": decide(admin)["run"],
            "approval": hold(admin),
            "event": "paid",
        }
        real = {name: value for name, value in known.items() if f"{{{name}}}" in operation.path}
        if verb in BODIES:
            attempt(operation.Case(path_parameters=real, body=BODIES[verb], media_type="application/json"))

        # No text is a wrong name or key, so a wrong request is wrong in its body or its query.
        fixed = {} if mode.is_positive else {"path_parameters": real, "headers": {"Idempotency-Key": verb}}

        @settings(max_examples=6, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
        @given(case=operation.as_strategy(generation_mode=mode, **fixed))
        def run(real, case):
            attempt(case)
            if real and mode.is_positive:
                case.path_parameters = real
                attempt(case)

        # Any JSON is the right body for a signal.
        if mode.is_positive or (operation.body and verb != "signal") or operation.query:
            run(real)
            ok(admin.post("/v1/on", json={"all": True}))

    assert answered >= {"decide", "suggest", "run"}
    assert not mode.is_positive or answered >= {"runs", "approvals", "approval", "approve", "check", "report", "costs"}
    assert ok(admin.post("/v1/audit/verify"))["ok"]
