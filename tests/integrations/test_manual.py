"""The manual's program for each framework, run as it says: once to pause, and again after a yes."""

from docs.manual import blocks

from support.projects import ROOT
from support.providers import Answer, Provider

BLOCKS = {block.title: block.text for block in blocks(ROOT / "docs/integrations.md")}
PRICE = '[models.main]\nuse = "openai:gpt-4.1"\nprice = { input = 1, output = 10 }\n'


def test_the_program_pauses_and_goes_on(project, framework, monkeypatch, capsys):
    project.write("checkrein.toml", BLOCKS[None] + PRICE)
    program = BLOCKS[f"with_{framework.replace('-', '_')}.py"]
    refund = Answer(calls=[("refund", {"order": 7, "amount": 90})])

    def run():
        # A new process would not have the connections that OpenAI Agents shares among its runs.
        monkeypatch.setattr("agents.models.openai_provider._http_client", None)
        exec(program, {"__name__": "__main__"})

    with Provider("openai-chat" if framework == "langchain" else "openai", refund, Answer("Paid.")) as provider:
        monkeypatch.chdir(project.root)
        monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
        monkeypatch.setenv("OPENAI_API_KEY", "made-up")
        run()
        assert not capsys.readouterr().out
        assert project.cli("approve", project.cli("approvals", "--json").one["id"], "--as", "bo").code == 0
        run()
    assert capsys.readouterr().out == "Paid.\n"
    assert "Refunded 90.0 on order 7." in str(provider.requests[-1].body)
