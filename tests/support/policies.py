"""Seeded policies, changes to them and inputs, for holding proofs against the real evaluator."""

from checkrein import Config, Harness

WORDS = ["", "a", "ab", "Admin", "admin page", "b.c", "\\u{41}", "é\n", " K"]
NUMBERS = [0, 1, -1, 2, 3, 50, 51, 100, 0.1, 0.2, 0.3, 49.99, 50.01, 1e-7]
TIMES = ["2026-01-01T00:00:00Z", "2026-01-02T00:00:00+01:00", "2027-01-01T00:00:00Z", "soon"]
PATTERNS = ["^a", "(?i)admin|k$", r"^\w+$", r"b\.c", "[^a-c]{2}", r"\bpage", r"^(ab)*$", r"\s", "^.{1,2}$"]
RUNGS = ["request_more_info", "human_review", "reject"]
_ITEM = {"type": "object", "properties": {"name": {"type": "string"}, "price": {"type": "number"}}}
SCHEMA = {
    "type": "object",
    "properties": {
        "amount": {"type": "number"},
        "count": {"type": "integer", "minimum": 0},
        "limit": {"type": ["number", "null"]},
        "place": {"enum": ["test", "live"]},
        "text": {"type": "string"},
        "note": {"type": "string"},
        "due": {"type": "string"},
        "urgent": {"type": "boolean"},
        "tags": {"type": "array", "items": {"type": "string"}},
        "items": {"type": "array", "items": _ITEM | {"required": ["name"]}},
    },
    "required": ["amount", "count", "place", "text", "tags", "items"],
    "additionalProperties": False,
}


def some_input(random):
    def item():
        return {"name": pick(WORDS)} | ({"price": pick(NUMBERS)} if random.random() < 0.9 else {})

    pick = random.choice
    optional = {"limit": pick([None, *NUMBERS]), "note": pick(WORDS), "urgent": pick([True, False]), "due": pick(TIMES)}
    return {
        "amount": pick(NUMBERS),
        "count": pick([0, 1, 2, 3, 50]),
        "place": pick(["test", "live"]),
        "text": pick(WORDS),
        "tags": random.choices(WORDS, k=random.randrange(5)),
        "items": [item() for _ in range(random.randrange(5))],
    } | {name: value for name, value in optional.items() if random.random() < 0.7}


def condition(random, depth=2):
    def quoted(text):
        return '"' + text.replace("\\", "\\\\").replace("\n", "\\n") + '"'

    pick = random.choice
    if depth and random.random() < 0.6:
        first, second, third = (condition(random, depth - 1) for _ in range(3))
        return pick(
            [f"({first} && {second})", f"({first} || {second})"] * 3
            + [f"!({first})", f"({first} ? {second} : {third})"]
        )
    word, bound, order = quoted(pick(WORDS)), pick(NUMBERS), pick(["<", "<=", ">", ">=", "==", "!="])
    text, number = pick(["input.text", "input.note"]), pick(["input.amount", "input.count", "input.limit"])
    of_an_item = pick([f"i.price {order} {bound}", f"i.name == {word}", "i.name in input.tags", "has(i.price)"])
    return pick(
        [
            f"{number} {order} {bound}",
            f"{number} {order} {bound}",
            f"input.amount {pick('+-*/')} {pick([2, 3, 0.1, 'input.count'])} {order} {bound}",
            f'input.place {pick(["==", "!="])} "live"',
            "input.urgent",
            f"has(input.{pick(['note', 'limit', 'urgent'])})",
            f"{text}.{pick(['contains', 'startsWith', 'endsWith'])}({word})",
            f"{text}.matches({quoted(pick(PATTERNS))})",
            f"{text}.lowerAscii() == {word}",
            f'{text} + "b" in ["ab", {word}]',
            f"size({pick([text, 'input.tags', 'input.items'])}) {order} {pick([0, 1, 2, 3])}",
            f"{pick([word, text])} in input.tags",
            f"input.tags[{pick([0, 1])}] == {word}",
            f"input.tags == [{word}]",
            f"input.items.{pick(['exists', 'all', 'exists_one'])}(i, {of_an_item})",
            f"size(input.items.filter(i, {of_an_item})) {order} {pick([0, 1, 2])}",
            f"sum(input.items.map(i, i.price)) {order} {bound}",
            "unique(input.tags)",
            f'timestamp(input.due) {order} timestamp("2026-01-01T00:00:00Z") + duration("23h")',
        ]
    )


def rule(random, id):
    groups = random.sample(["finance", "legal"], random.choice([0, 0, 1, 2]))
    return {"id": id, "on": "ask", "when": condition(random), "then": random.choice(RUNGS), "approvers": groups}


def policy(random):
    allow = [{"id": "easy", "on": "ask", "when": condition(random, 1)}] * (random.random() < 0.4)
    rules = [rule(random, f"r{number}") for number in range(random.randint(1, 4))]
    return {"rules": rules, "allow": allow, "floor": "human_review" if allow else "auto_approve"}


def changed(random, old):
    rules = [dict(one) for one in old["rules"]]
    one, other = random.choice(rules), condition(random, 0)
    match random.randrange(8):
        case 0:
            rules.remove(one)
        case 1:
            rules.append(rule(random, "new"))
        case 2 | 3:
            one["when"] = f"({one['when']}) {random.choice(['&&', '||'])} {other}"
        case 4:
            one["then"] = random.choice(RUNGS)
        case 5:
            one["approvers"] = rule(random, "")["approvers"]
        case 6:
            one["when"] = (
                one["when"].replace(">", ">=").replace(">==", ">=").replace("50", "40").replace("all(", "exists(")
            )
        case 7:
            return old | {"allow": [*old["allow"], {"id": "more", "on": "ask", "when": other}]}
    return old | {"rules": rules}


def harness(root, rules=(), allow=(), floor="auto_approve", schema=SCHEMA, **more):
    decision = {"model": "main", "instructions": "Decide.", "input": schema, "floor": floor}
    settings = {"models": {"main": {"use": lambda _: ""}}, "groups": {"finance": ["bo"], "legal": ["cy"]}} | more
    return Harness(Config(root=root, decisions={"ask": decision}, rules=list(rules), allow=list(allow), **settings))
