from datetime import date, datetime
from decimal import Decimal

import pytest
from pydantic import BaseModel, Field

from checkrein.core.contracts import Contract
from checkrein.files.csv_columns import CsvFormat
from checkrein.files.documents import read_documents


class Owner(BaseModel):
    team: str
    level: int = 1


class Claim(BaseModel):
    claim_id: str
    amount: float | None = None
    count: int | None = Field(None, title="Number of nights")
    price: Decimal | None = None
    urgent: bool | None = None
    day: date | None = None
    at: datetime | None = None
    tags: list[str] = []
    ports: list[int] = []
    owner: Owner | None = None


SCHEMA = Contract(Claim).schema
CLEAN = 'claim_id,amount,tags\n007,12.5,"café, b"\n008,3,\n'


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(content, name="r.csv", schema=SCHEMA, **stated):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        found = read_documents(name, csv=CsvFormat(schema, **stated))
        return [f"{one.where}: {one.error}" if one.error else one.value for one in found]

    return read


@pytest.fixture
def column(read):
    def column(field, *cells, **stated):
        rows = "".join('x,"{}"\n'.format(cell.replace('"', '""')) for cell in cells)
        return [one[field] if isinstance(one, dict) else one for one in read(f"claim_id,{field}\n{rows}", **stated)]

    return column


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("r.csv", CLEAN),
        ("R.CSV", "\ufeff" + CLEAN.replace("\n", "\r\n")),
        ("r.csv", CLEAN.replace("\n", "\r")),
        ("r.csv", "sep=;\nclaim_id;amount;tags\n007;12,5;café, b\n008;3;\n"),
        ("r.txt", "claim_id\tamount\ttags\n007\t12.50\tcafé; b\n008\t3"),
        ("r.csv", 'Claims, March,,\n,,\nTags, Claim ID ,AMOUNT,,\n"café\nb", 007 ,12.5,,\n,,\n\n,008,3.00,,\n'),
        ("r.csv", ',claim_id,amount,tags\n0,007,12.5,"[""café"", ""b""]"\n,claim_id,amount,tags\n1,008,3,\n'),
    ],
)
def test_every_way_to_save_a_sheet_reads_the_same(read, name, text):
    first = {"claim_id": "007", "amount": 12.5, "tags": ["café", "b"]}
    assert read(text, name) == [first, {"claim_id": "008", "amount": 3}]


def test_yaml_whose_first_line_mentions_fields_is_no_header(read):
    assert read("tags: [a, amount, claim_id]\n", "r.txt") == [{"tags": ["a", "amount", "claim_id"]}]


def test_a_heading_may_be_a_title_a_dotted_path_or_unknown(read):
    found = read("claim_id,Number of nights,Owner.Team,owner.level,Ref. no\na,2,web,3,4")
    assert found == [{"claim_id": "a", "count": 2, "owner": {"team": "web", "level": 3}, "Ref. no": "4"}]


def test_an_empty_cell_is_left_out_unless_a_required_field_can_hold_nothing(read):
    types = {"a": "string", "b": ["number", "null"], "c": "array", "d": ["number", "null"], "e": "string"}
    schema = {"properties": {name: {"type": type} for name, type in types.items()}, "required": [*"abce"]}
    assert read("a,b,c,d,e\nx,,,,", schema=schema) == [{"a": "x", "b": None, "c": []}]


def test_with_no_declared_fields_the_first_row_is_the_header_and_cells_are_text(read):
    assert read("a;b\n1,5;2", schema={"type": "object"}) == [{"a": "1,5", "b": "2"}]


@pytest.mark.parametrize(
    ("field", "cell", "value"),
    [
        *(("amount", cell, 1234.5) for cell in ("1,234.50", "1.234,5", "1\u202f234,50", "1'234.5", "1.2345E+03")),
        ("amount", "\u22120.125", -0.125),
        ("count", "12,34,567", 1234567),
        ("count", "9007199254740993", 9007199254740993),
        ("price", "12345678901234567,89", "12345678901234567.89"),
        ("urgent", "TRUE", True),
        ("urgent", "no", False),
        *(("day", cell, "2026-01-31") for cell in ("31/01/2026", "1/31/2026", "31.1.2026", "2026/01/31")),
        *(("day", cell, "2026-01-31") for cell in ("31-Jan-2026", "January 31, 2026", "2026-01-31 00:00:00")),
        ("day", "01/02/26", "01/02/26"),
        ("day", "46053", 'r.csv, line 2: day is "46053", a spreadsheet\'s count of days; format the column as a date'),
        ("at", "1/31/2026 12:05 AM +01:00", "2026-01-31T0:05 +01:00"),
        ("ports", "80, 443", [80, 443]),
        ("owner", '{"team": "web"}', {"team": "web"}),
    ],
)
def test_a_cell_has_the_type_that_the_contract_gives_it(column, field, cell, value):
    assert column(field, cell) == [value]


@pytest.mark.parametrize(
    ("field", "cells", "stated", "values"),
    [
        ("day", ["01/02/2026", "13/02/2026"], {}, ["2026-02-01", "2026-02-13"]),
        ("day", ["01/02/2026", "02/13/2026"], {}, ["2026-01-02", "2026-02-13"]),
        ("day", ["01/02/2026", "2026-03-04"], {"date_order": "dmy"}, ["2026-02-01", "2026-03-04"]),
        ("amount", ["1.234", "2,5"], {}, [1234, 2.5]),
        ("amount", ["1.234", "2.5"], {}, [1.234, 2.5]),
        ("amount", ["1,234", "7"], {"decimal_mark": "."}, [1234, 7]),
    ],
)
def test_an_option_or_the_rest_of_the_column_settles_a_cell(column, field, cells, stated, values):
    assert column(field, *cells, **stated) == values


@pytest.mark.parametrize(
    ("field", "cells", "said"),
    [
        ("day", ["2026-03-04", "01/02/2026"], "2026-02-01 (--date-order dmy) or 2026-01-02 (--date-order mdy)"),
        ("day", ["13/02/2026", "01/02/2026", "02/13/2026"], "--date-order"),
        ("amount", ["7", "1.234"], "1.234 (--decimal-mark .) or 1234 (--decimal-mark ,)"),
        ("count", ["7", "1,500"], "--decimal-mark"),
    ],
)
def test_a_cell_with_two_meanings_stops_the_whole_file(column, field, cells, said):
    [message] = column(field, *cells)
    assert message.startswith(f'r.csv, line 3: {field} is "{cells[1]}"')
    assert said in message


@pytest.mark.parametrize(
    ("row", "said"),
    [
        ("a,$5", "not a plain number"),
        ("a,5%", "not a plain number"),
        ("a,NaN", "not a plain number"),
        ('a,"2,5"', "does not fit --decimal-mark ."),
        ("#REF!,1", "a formula's error"),
        ("1.23457E+11,1", "a spreadsheet has rounded"),
        ('a,1,"80,443"', "write it as JSON"),
        ('a,1,"[1,]"', "a trailing comma"),
        ("a,1,2,3", "column 4, which has no heading"),
    ],
)
def test_a_bad_row_spoils_no_other(read, row, said):
    first, message, last = read(f'claim_id,amount,ports\n"a\nb",1\n{row}\nc,2', decimal_mark=".")
    assert (first["claim_id"], last["claim_id"]) == ("a\nb", "c")
    assert message.startswith("r.csv, line 4: ")
    assert said in message


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("r.csv", "007,12.5\n", "it has no header"),
        ("r.csv", "claim_id,amount\n", "no rows"),
        ("r.csv", "claim,amount\na,1", 'no column "claim_id"'),
        ("r.csv", "cliam_id,amount\na,1", 'is "cliam_id" a misspelling'),
        ("r.csv", "claim_id,Claim ID\na,b", 'two columns give "claim_id"'),
        ("r.csv", "claim_id,owner,owner.team\na,b,c", 'two columns give "owner"'),
        ("r.csv", 'claim_id\na\n"b\nc', "line 3: a cell that starts with a quote"),
        ("r.csv", CLEAN.encode("cp1252"), '"CSV UTF-8"'),
        ("r.csv", CLEAN.encode("utf-16"), '"CSV UTF-8"'),
        ("r.xlsx", b"PK\x03\x04", "it is a workbook"),
    ],
)
def test_a_bad_file_gives_one_message_with_the_cause(read, name, content, said):
    [message] = read(content, name)
    assert said in message


def test_decide_rules_on_each_row_and_on_none_while_a_number_is_ambiguous(project):
    project.decision(more="[[rules]]\nid = 'big'\non = 'infra'\nwhen = 'input.amount > 100'\nthen = 'reject'")
    sheet = "ID;Environment;What;Amount\na;Staging;restart;7\nb;staging;restart;1.500\n"
    ran = project.cli("decide", "infra", "-", "--json", stdin=sheet)
    assert (ran.code, ran.out, "line 3" in ran.err) == (2, "", True)
    project.write("r.csv", sheet)
    for mark, status in {",": "rejected", ".": "done"}.items():
        ran = project.cli("decide", "infra", "r.csv", "--json", "--decimal-mark", mark)
        assert [(one["source"], one["status"]) for one in ran.lines] == [
            ("r.csv, line 2", "done"),
            ("r.csv, line 3", status),
        ]
