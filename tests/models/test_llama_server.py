"""The templates through `openai-chat:`, against llama.cpp's own server with the local model."""

import asyncio
import re
import shlex
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest

from checkrein import ModelConfig
from checkrein.cli.setup import FIRST_STEPS
from checkrein.models.local import LocalModel
from checkrein.models.local.weights import locate

from support.projects import ROOT
from support.servers import free_port, until

pytestmark = pytest.mark.databases("sqlite")
USE = "local:HuggingFaceTB/SmolLM2-360M-Instruct"


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    program = shutil.which("llama-server") or shutil.which("llama-server", path=ROOT / ".venv/llama/bin")
    assert program, "llama-server is missing; run scripts/install-programs"
    if not Path(weights := locate(USE, ROOT).path).is_file():
        asyncio.run(LocalModel("main", ModelConfig(use=USE), ROOT, None).prepare())
    port, template = free_port(), Path(__file__).with_name("chat_template_with_tools.jinja")
    words = f"--host 127.0.0.1 --port {port} --ctx-size 2048 --parallel 1 --threads 1 --offline".split()
    command = [program, "--model", weights, "--chat-template-file", template, *words]

    def healthy():
        assert server.poll() is None, "llama-server has stopped"
        with suppress(OSError), build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/health"):
            return True

    home = {"HOME": str(tmp_path_factory.mktemp("home"))}
    with subprocess.Popen(command, env=home, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            until(healthy)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def start(project, url, template, more="", steps=4, words=None):
    project.cli("init", template)
    model = f'use = "openai-chat:smollm2"\nbase_url = "{url}"\nprice = {{ input = 1, output = 1 }}\n{more}'
    text = project.config.read_text().replace(f'use = "{USE}"', f"{model}\nsettings = {{ temperature = 0 }}")
    project.config.write_text(re.sub(r"steps = \d+", f"steps = {steps}", text))
    return project.cli(*(words or shlex.split(FIRST_STEPS[template])), "--json").one


def test_a_decision_is_held_to_its_contract_and_charged_what_the_server_counts(project, url):
    result = start(project, url, "decision")
    assert (result["decision"], result["recommended"] is None) == ("human_review", False)
    assert float(result["cost_usd"]) == pytest.approx(sum(result["tokens"].values()) / 10**6)


def test_an_agent_completes_its_task_without_native_tools(project, url):
    result = start(project, url, "agent", "native_tools = false")
    assert (result["status"], result["verified"]) == ("done", True)


def test_a_native_call_is_run_and_the_server_takes_its_result(project, url):
    result = start(project, url, "agent", "max_output_tokens = 40", steps=2)
    assert (result["history"][0]["tool"], result["history"][0]["status"], result["steps"]) == ("count_stock", "done", 2)


def test_the_servers_word_for_a_full_window_is_understood(project, url):
    result = start(project, url, "agent", words=["run", "clerk", "How many pears? " * 900])
    assert (result["status"], result["cause"], result["cost_usd"]) == ("limit", "context", "0")
