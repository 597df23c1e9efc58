"""What release 0.1 wrote for a flow whose authority and data have not changed since."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from checkrein.config import ModelConfig

_LISTS_OF_MODELS = ("models", "heavy_models", "other_models")


def as_of_0_1(manifest: dict[str, Any], models: Mapping[str, ModelConfig], saw: Collection[str]) -> dict[str, Any]:
    """0.1 named no attachments, and an output limit that was not set was always the least one.

    Attachments are no change only for the models that `saw` pictures already, and only without an MCP server, whose
    pictures 0.1 left out.
    """
    agents = [manifest["agent"]] if manifest.get("agent") else manifest.get("team", {}).get("members", ())
    unchanged = () if any(agent["servers"] for agent in agents) else saw

    def earlier(model: dict[str, Any]) -> dict[str, Any]:
        kept = {key: value for key, value in model.items() if key != "attachments" or model["name"] not in unchanged}
        return kept | {"max_output_tokens": models[model["name"]].max_output_tokens}

    def part(node: dict[str, Any]) -> dict[str, Any]:
        return node | {key: list(map(earlier, node[key])) for key in _LISTS_OF_MODELS if node.get(key)}

    return part(manifest) | {key: part(manifest[key]) for key in ("agent", "team") if manifest.get(key)}


def models_that_saw(copies: Iterable[Any]) -> set[str]:
    """Those that these saved copies show to have had `vision`, which in 0.1 only gave the browser its screenshots."""
    found = set[str]()
    for copy in copies:
        match copy:
            case {"name": name, "models": list(models), "authority": {"actions": list(actions)}, "kind": kind}:
                tools = [str(action.get("name")) for action in actions if isinstance(action, dict)]
                if kind == "team" and any(tool.endswith(".browser.screenshot") for tool in tools):
                    models = [*models, *copy.get("team", {}).get("heavy_models", ())]
                elif f"{name}.browser.screenshot" not in tools:
                    continue
                found.update(str(model.get("name")) for model in models if isinstance(model, dict))
    return found
