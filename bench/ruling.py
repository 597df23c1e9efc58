"""The CPU of one ruling, beside cedarpy on equivalent rules."""

import json
from functools import partial

import cedarpy
from measure import report, side_by_side

from checkrein.config import Rule
from checkrein.policy import Policy, Target

TEXT, WHOLE = {"type": "string"}, {"type": "integer"}
TEXTS = {"type": "array", "items": TEXT}
VARIABLES = {
    "input": {
        "type": "object",
        "properties": {"environment": TEXT, "service": TEXT, "summary": TEXT, "hours": WHOLE, "tags": TEXTS},
    },
    "answer": {"type": "object", "properties": {"risk": TEXT, "score": WHOLE}},
    "actor": {"type": "object", "properties": {"id": TEXT, "groups": TEXTS}},
}
VALUES = {
    "input": {
        "environment": "production",
        "service": "service-0",
        "summary": "Open the internal admin API for a demo, topic-3.",
        "hours": 4,
        "tags": ["network", "tag-12", "demo"],
    },
    "answer": {"risk": "high", "score": 7},
    "actor": {"id": "ana", "groups": ["sre", "oncall"]},
}
TWINS = [
    (
        'input.environment == "production" && input.service == "service-N"',
        'context.input.environment == "production" && context.input.service == "service-N"',
    ),
    (
        'answer.risk in ["medium", "high"] && answer.score > N',
        '["medium", "high"].contains(context.answer.risk) && context.answer.score > N',
    ),
    (
        '"tag-N" in input.tags && !("admins" in actor.groups)',
        'context.input.tags.contains("tag-N") && !context.actor.groups.contains("admins")',
    ),
    ('input.summary.contains("topic-N.")', 'context.input.summary like "*topic-N.*"'),
    (
        "has(input.hours) && input.hours * 3 > N",
        "context.input has hours && context.input.hours * 3 > N",
    ),
]


def conditions(count: int, language: int) -> list[str]:
    return [TWINS[n % len(TWINS)][language].replace("N", str(n)) for n in range(count)]


def compare(count: int) -> dict[str, float]:
    target = Target(("infra",), VARIABLES, "auto_approve")
    rules = [
        Rule(id=f"policy{n}", on=["infra"], when=when, then="reject") for n, when in enumerate(conditions(count, 0))
    ]
    load = partial(Policy, rules, [], [target])
    ours = partial(load().rule, target, VALUES)

    # Cedar gets its fastest form: policies and entities parsed, and the context already JSON.
    source = "\n".join(f"forbid(principal, action, resource) when {{ {when} }};" for when in conditions(count, 1))
    request = {
        "principal": {"type": "User", "id": "ana"},
        "action": {"type": "Action", "id": "decide"},
        "resource": {"type": "Flow", "id": "infra"},
        "context": json.dumps(VALUES),
    }
    policies, entities = cedarpy.PolicySet.from_str(source), cedarpy.Entities.from_json_str("[]")
    theirs = partial(cedarpy.is_authorized, request, policies, entities)

    ruling, peer = ours(), theirs().diagnostics
    if set(ruling.rules) != set(peer.reasons) or peer.errors or any(rule.error for rule in ruling.fired):
        raise SystemExit(f"the two engines disagree: {ruling.rules} and {peer.reasons}")
    return side_by_side({"ours": ours, "cedarpy": theirs}, calls=300) | side_by_side({"load": load})


def main() -> None:
    for count in (100, 10):
        cost = compare(count)
        detail = (
            f"{cost['ours'] * 1e6:.0f} µs against {cost['cedarpy'] * 1e6:.0f} µs; "
            f"checked and loaded in {cost['load'] * 1e3:.0f} ms"
        )
        report(f"CPU of a ruling over {count} rules, to cedarpy's", cost["ours"] / cost["cedarpy"], 1.5, detail)


if __name__ == "__main__":
    main()
