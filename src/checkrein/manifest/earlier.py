"""What release 0.1 wrote for a project whose configuration has not changed since."""

from collections.abc import Mapping
from typing import Any

from checkrein.config import ModelConfig

_LISTS_OF_MODELS = ("models", "heavy_models", "other_models")


def as_of_0_1(manifest: dict[str, Any], models: Mapping[str, ModelConfig]) -> dict[str, Any]:
    """It knew no attachments, and an output limit that was not set was always the least one."""

    def earlier(model: dict[str, Any]) -> dict[str, Any]:
        kept = {key: value for key, value in model.items() if key != "attachments"}
        return kept | {"max_output_tokens": models[model["name"]].max_output_tokens}

    def part(node: dict[str, Any]) -> dict[str, Any]:
        return node | {key: list(map(earlier, node[key])) for key in _LISTS_OF_MODELS if node.get(key)}

    return part(manifest) | {key: part(manifest[key]) for key in ("agent", "team") if manifest.get(key)}
