import pytest

from checkrein import ConfigError, InputError
from checkrein.config import ModelConfig
from checkrein.core.money import Tokens
from checkrein.core.prompts import ModelFault, Prompt
from checkrein.models import connect
from checkrein.testing import ScriptedModel, temporary_harness

from support.projects import ANA, answer, request, says


def scripted(root, data, **settings):
    (root / "script.jsonl").write_bytes(data if isinstance(data, bytes) else data.encode())
    return connect("main", ModelConfig(use="scripted:script.jsonl", **settings), root)


def turn(number, speaker=""):
    return Prompt("", [], turn=number, speaker=speaker)


@pytest.mark.parametrize("form", ["%s\n%s\n", "%s\n%s", "\ufeff%s\r\n\r\n%s\r\n\r\n"])
async def test_the_nth_call_gets_line_n_however_the_file_was_saved(tmp_path, form):
    model = scripted(tmp_path, form % ('{"text": "één"}', '{"text": "two"}'))
    assert [(await model.send(turn(n))).text for n in (1, 0)] == ["two", "één"]


async def test_an_answer_in_json_needs_no_escaping(tmp_path):
    model = scripted(tmp_path, '{"text": {"title": "Cake"}}')
    assert (await model.send(turn(0))).text == '{"title":"Cake"}'


@pytest.mark.parametrize("data", ["", "\n"])
async def test_a_script_that_runs_out_is_a_fault_that_says_so(tmp_path, data):
    with pytest.raises(ModelFault, match="no line for call 1"):
        await scripted(tmp_path, data).send(turn(0))


async def test_a_line_with_for_serves_only_that_speaker(tmp_path):
    model = scripted(tmp_path, '{"for": "chair", "text": "mine"}\n{"text": "anyone"}')
    assert [(await model.send(turn(0, who))).text for who in ("chair", "other")] == ["mine", "anyone"]


async def test_calls_have_ids_of_their_own_and_raw_arguments_stay_raw(tmp_path):
    model = scripted(tmp_path, '{"calls": [{"tool": "a", "args": {"n": 7}}, {"tool": "b", "args": "{\\"n\\":"}]}')
    first, second = (await model.send(turn(0))).calls
    assert (first.args, second.args) == ('{"n":7}', '{"n":')
    assert first.id != second.id


async def test_it_is_free_unless_priced_and_a_cache_price_left_out_equals_input(tmp_path):
    line = '{"tokens": {"input": 1e6, "cache_read": 1000000, "cache_write": 1000000}}'
    assert scripted(tmp_path, line).price.cost(Tokens(5, 5)) == 0
    model = scripted(tmp_path, line, price={"input": 2, "output": 9})
    assert model.price.cost((await model.send(turn(0))).tokens) == 6 * 10**9


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ('{"txet": "a"}', 'did you mean "text"'),
        ('{"text": 1}', "of type"),
        ('{"tokens": {"input": 1e30}}', "at most"),
        ("hello", "JSON"),
    ],
)
def test_a_bad_line_fails_the_load_with_its_place(tmp_path, line, complaint):
    with pytest.raises(ConfigError, match=rf"^script\.jsonl\D*2\b.*{complaint}"):
        scripted(tmp_path, f'{{"text": "fine"}}\n{line}\n')


def test_a_missing_script_is_named_with_exit_2(project):
    ran = project.decision(use="scripted:none.jsonl").cli("decide", "infra", project.write("r.json", request()))
    assert (ran.code, "none.jsonl" in ran.err) == (2, True)


def test_every_run_starts_at_the_first_line(project):
    harness = project.decision(says(answer("reject")), says(answer())).load()
    assert [harness.decide_sync("infra", request(), actor=ANA).status for _ in range(2)] == ["rejected"] * 2


def test_a_temporary_harness_leaves_the_project_alone(project, monkeypatch):
    monkeypatch.setenv("CHECKREIN_DB", f"sqlite:///{project.root}/other.db")
    with temporary_harness(project.decision().config, model=ScriptedModel.answering(answer("reject"))) as harness:
        assert harness.decide_sync("infra", request(), actor=ANA).status == "rejected"
    assert not list(project.root.rglob("*.db"))


def test_a_stand_in_for_an_unknown_model_is_refused(project):
    config = project.decision().config
    with pytest.raises(InputError, match='"main"'), temporary_harness(config, model={"mian": ScriptedModel()}):
        pass


async def test_a_function_in_a_file_can_be_the_script(tmp_path):
    (tmp_path / "reader.py").write_text("def answer(prompt):\n    return f'turn {prompt.turn}'\n")
    model = connect("main", ModelConfig(use="scripted:reader.py:answer"), tmp_path)
    assert (await model.send(turn(2))).text == "turn 2"
    with pytest.raises(ConfigError, match='did you mean "answer"'):
        connect("main", ModelConfig(use="scripted:reader.py:anser"), tmp_path)
