import json

import jsonschema_rs
import pytest

from checkrein import ConfigError
from checkrein.manifest.text import manifest_sections

from support.projects import ROOT

PROJECT = """
[models.main]
use = "scripted:script.jsonl"
{model}
[agents.clerk]
model = "main"
instructions = "Keep the shop."
tools = ["browser"]
{flow}
[agents.idler]
model = "main"
instructions = "Talk."

[secrets]
user = {{ env = "SHOP_USER" }}
password = {{ env = "SHOP_PASSWORD" }}
seed = {{ env = "SHOP_SEED" }}

[[rules]]
id = "forms"
on = "browser"
when = "element.submits"
then = "human_review"

[browser]
origins = ["http://127.0.0.1:2", "HTTP://127.0.0.1:1/"]
{browser}
"""
LOGINS = """
[[browser.logins]]
origin = "http://127.0.0.1:1"
when = "#password"
fill = { "#user" = "user", "#password" = "password" }
steps = [{ when = "#code", totp = { "#code" = "seed" } }]
success = "#out"

[[browser.logins]]
origin = "http://127.0.0.1:2"
when = "#sso"
handler = "sso.py:sign_in"
success = "#out"
attempts = 1
"""


def read(project, name="clerk", model="", flow="", browser=""):
    project.script()
    project.write("sso.py", "async def sign_in(page): ...")
    project.write("checkrein.toml", PROJECT.format(model=model, flow=flow, browser=browser))
    manifest = project.load().manifest_sync(name)
    jsonschema_rs.validate(json.loads((ROOT / "docs/manifest.schema.json").read_text()), manifest)
    return manifest, " ".join(line for section in manifest_sections(manifest) for line in section.sentences)


def test_the_fence_and_the_logins_appear_without_a_secret(project, monkeypatch):
    monkeypatch.setenv("SHOP_PASSWORD", "made-up-password")
    manifest, text = read(project, browser=f'folder = "{project.root}/files"\n{LOGINS}')
    browser = manifest["agent"]["browser"]
    assert (browser["origins"], browser["folder"]) == (["http://127.0.0.1:1", "http://127.0.0.1:2"], "files")
    assert [(login["secrets"], login["one_time_code"], login["handler"]) for login in browser["logins"]] == [
        (["password", "seed", "user"], True, None),
        ([], False, "sso.py:sign_in"),
    ]
    assert "made-up" not in json.dumps(manifest)
    for said in ("can reach only http://127.0.0.1:1, ", "one-time code", "by sso.py:sign_in", "the folder files"):
        assert said in text


@pytest.mark.parametrize("sees", [True, False])
def test_the_tools_appear_as_they_are_offered_and_under_the_browsers_rules(project, sees):
    manifest, text = read(project, model=f"vision = {str(sees).lower()}")
    tools = {tool["name"]: tool for tool in manifest["agent"]["tools"]}
    assert ("screenshot" in tools, manifest["agent"]["browser"]["screenshots"], "screenshots" in text) == (sees,) * 3
    assert (tools["click"]["read_only"], tools["click"]["untrusted"], tools["read"]["read_only"]) == (False, True, True)
    assert "clerk.browser.click" in manifest["refusals"]["rules"][0]["applies_to"]
    assert "neither upload nor download" in text


def test_an_agent_without_the_browser_shows_none(project):
    assert read(project, "idler")[0]["agent"]["browser"] is None


def test_an_agent_that_can_click_cannot_promise_to_decide_nothing(project):
    with pytest.raises(ConfigError, match=r"the floor of clerk\.browser\.click"):
        read(project, flow='promises = { decides = "nothing" }')
