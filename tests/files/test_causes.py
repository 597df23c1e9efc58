"""A file that cannot be read, or a variable that is not set, is explained by its cause."""

import pytest

from checkrein import ConfigError
from checkrein.files.config import read_toml
from checkrein.files.documents import read_documents

from support.projects import ANA, PRODUCTION_RULE, request


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('"b": [1, 2, ]', "a trailing comma"),
        ('"b": {"c": 1,}', "a trailing comma"),
        ('"b": 1 // why', "a comment"),
        ('/* why */ "b": 1', "a comment"),
        ('\xa0\xa0"b": 1', "no-break space (U+00A0)"),
        ('"b":\u200b1', "zero width space"),
        ("\u201cb\u201d: 1", "a curly quote"),
        ("'b': 1", "single quotes"),
        ("b: 1", "a key without quotes"),
        ('"b": True', "a capital letter"),
        ('"b": None', "write null"),
        ('"b": "C:\\Work"', "a single backslash"),
        ('"b": "C:\\users"', "a single backslash"),
        ('"b": "a\tb"', "a tab or a line break"),
    ],
)
def test_a_slip_in_json_is_named_with_its_line(tmp_path, line, cause):
    (file := tmp_path / "r.json").write_text(f'{{\n"a": 1,\n{line}\n}}', "utf-8")
    [document] = read_documents(file)
    assert document.where.endswith("line 3")
    assert cause in document.error


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("b = { c = 1, }", "a trailing comma"),
        ("b = 1,", "a trailing comma"),
        ("// why", "does not start with #"),
        ("b = 1 ; why", "does not start with #"),
        ("b\xa0= 1", "no-break space (U+00A0)"),
        ("\ufeffb = 1", "byte order mark"),
        ("b = \u201cx\u201d", "a curly quote"),
        ("b = True", "a capital letter"),
        ("b = production", "text without quotes"),
        ("b: 1", "write key = value"),
        ("b = {\nc = 1 }", "a line break inside"),
        ("a = 2", "occurs twice"),
    ],
)
def test_a_slip_in_toml_is_named_with_its_line(tmp_path, line, cause):
    (file := tmp_path / "c.toml").write_text(f"a = 1\n{line}\n", "utf-8", newline="\r\n")
    with pytest.raises(ConfigError, match="at line 2") as caught:
        read_toml(file)
    assert cause in str(caught.value)


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("\tb: 1", "a tab"),
        ("```", "a Markdown code fence"),
        ("  b: Note: this", "holds a colon in quotes"),
        ("  b: @ana", "put it in quotes"),
        *(
            (lines, "no-break space")
            for lines in ("\xa0\xa0b: 1", "  b:\xa01", "  b:\xa01\n  c: 2", "  -\xa0x\n  -\xa0y")
        ),
    ],
)
def test_a_slip_in_yaml_is_named_with_its_line(tmp_path, lines, cause):
    (file := tmp_path / "r.yaml").write_text(f"a:\n{lines}\n", "utf-8")
    [document] = read_documents(file)
    assert document.where.endswith("line 2")
    assert cause in document.error


def test_a_no_break_space_in_yaml_text_is_kept(tmp_path):
    (file := tmp_path / "r.yaml").write_text("a: Note:\xa0oui\xa0!\nb: |\n  \xa0c:\xa0d\n", "utf-8")
    assert next(read_documents(file)).value == {"a": "Note:\xa0oui\xa0!", "b": "\xa0c:\xa0d\n"}


def test_a_no_break_space_in_a_rule_is_named(project):
    with pytest.raises(ConfigError, match="column 18: an invisible no-break"):
        project.decision(more=PRODUCTION_RULE.replace(" ==", "\xa0==")).load()


def test_a_variable_that_is_only_in_dotenv_is_named_as_such_and_its_value_is_not(project, monkeypatch):
    monkeypatch.delenv("CHECKREIN_DB", raising=False)
    model = 'base_url = "http://127.0.0.1:1/v1"\napi_key_env = "SHOP_KEY"'
    project.decision(
        use="openai-chat:any", model=model, more='[secrets]\na = { env = "SHOP_A" }\nb = { env = "SHOP_B" }'
    )
    project.write(".env", "\ufeffexport SHOP_KEY=made-up\r\nSHOP_A = made-up\n# SHOP_B=made-up\nCHECKREIN_DB=made-up")
    found = {one["check"]: one["message"] for one in project.cli("doctor", "--json").lines}
    for check, variable in {"models.main": "SHOP_KEY", "secrets.a": "SHOP_A", "environment": "CHECKREIN_DB"}.items():
        assert f"{variable} is only in .env" in found[check]
    assert "set the variable SHOP_B" in found["secrets.b"]
    assert "made-up" not in str(found)
    with pytest.raises(ConfigError, match=f"SHOP_KEY is only in {project.root}"):
        project.load().decide_sync("infra", request(), actor=ANA)
