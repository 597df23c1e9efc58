"""What has been released stays."""

from typing import NotRequired, TypedDict

import pytest
from release import surface


def test_the_public_surface_is_the_one_in_surface_txt():
    complaint = surface.complaint(surface.SAVED.read_text("utf-8"), surface.text(surface.outline()))
    if complaint:
        raise AssertionError(complaint)


def test_a_removal_is_called_a_break_and_an_addition_says_how_to_accept_it():
    less = "Commands\n  checkrein runs\n  checkrein show\n    --json\n"
    more = "Commands\n  checkrein runs\n    --json\n  checkrein show\n    --json\n"
    removed, added = surface.complaint(more, less), surface.complaint(less, more)
    assert "breaks users. Keep them, beside anything new:\nCommands > checkrein runs > --json\n" in removed
    assert "Commands > checkrein runs > --json\nTo accept them, run" in added
    assert ("To accept" in removed, "Keep them" in added) == (False, False)


HIDDEN, EXPORTED = "fields of Cap, which is not exported", "checkrein.Cap"


def nested(path):
    return "".join("  " * depth + f"{line}\n" for depth, line in enumerate(path.split(" > ")))


@pytest.mark.parametrize(
    ("narrow", "wide"),
    [
        (f"{HIDDEN} > scope: str", f"{EXPORTED} > scope: str"),
        ("load() > 1. path: str = 'a'", "load() > 1. path: Path | str = 'a'"),
        ("checkrein.tool > on: list[int | str]", "checkrein.tool > on: list[int | str] | str"),
        ("run() > input: str", "run() > input: object"),
        ("checkrein.Result > output: Any", "checkrein.Result > output: str"),
        ("GET /runs > answers a list of object", "GET /runs > answers a list of the field run"),
    ],
)
def test_a_refinement_is_an_addition_and_taking_it_back_is_a_break(narrow, wide):
    assert not surface.broken(nested(narrow), nested(wide))
    assert wide in surface.broken(nested(wide), nested(narrow))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (f"{HIDDEN} > scope: str", f"{EXPORTED} > name: str"),
        ("checkrein.Result > run: str", "checkrein.Result > run: str | None"),
        ("load() > returns str", "load() > returns str | None"),
        ("load() > 1. path: str = 'a'", "load() > 1. path: Path | str = 'b'"),
        ("load() > 1. path: str", "load() > 2. path: Path | str"),
    ],
)
def test_a_change_that_callers_would_notice_is_a_break(before, after):
    assert surface.broken(nested(before), nested(after)) == {before}


def test_a_typed_dict_is_still_a_dict_and_promises_its_keys():
    class Row(TypedDict):
        run: str
        note: NotRequired[int]

    def rows() -> list[Row]: ...

    python = surface.Python()
    assert python.signature(rows) == {"returns list[dict[str, Any]]": {"has the keys of Row": {}}}
    assert list(python.outline()["fields of Row, which is not exported"]) == ["run: str", "note: int"]
