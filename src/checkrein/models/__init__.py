"""Hosted, local and scripted models behind one protocol. Only the kernel's `ask` calls them."""

from importlib import import_module
from pathlib import Path

from checkrein.config import ModelConfig, name_of
from checkrein.core.errors import ConfigError, needs_extra
from checkrein.core.money import FREE, FlatPrice
from checkrein.core.prompts import Model
from checkrein.core.secrets import Secrets
from checkrein.files.code import Sources
from checkrein.models.actions import ActionModel, uses_actions
from checkrein.models.hosted import HostedModel, key_variables
from checkrein.models.local import LocalModel, is_cached
from checkrein.models.scripted import ScriptModel, read_script

__all__ = ["connect", "key_variables", "readiness"]


def connect(name: str, config: ModelConfig, root: Path, secrets: Secrets | None = None) -> Model:
    """The model that a `[models]` entry names. Nothing is fetched or sent until it is used."""
    model = _provided(name, config, root, Secrets({}, {}) if secrets is None else secrets)
    return ActionModel(model) if uses_actions(config) else model


def _provided(name: str, config: ModelConfig, root: Path, secrets: Secrets) -> Model:
    price = None
    if given := config.price:
        cache_read = given.input if given.cache_read is None else given.cache_read
        cache_write = given.input if given.cache_write is None else given.cache_write
        price = FlatPrice(given.input, given.output, cache_read, cache_write)
    if callable(config.use):
        return ScriptModel(config.use, config.max_output_tokens, price or FREE)
    provider, _, rest = str(name_of(config.use)).partition(":")
    if not rest.strip():
        raise ConfigError(f'use is "{config.use}"; write PROVIDER:MODEL, local:REPO_OR_FILE or scripted:FILE')
    if provider == "scripted":
        script = Sources(root).function(rest) if ".py:" in rest else read_script(root, rest)
        return ScriptModel(script, config.max_output_tokens, price or FREE)
    if provider == "local":
        return LocalModel(name, config, root, price or FREE)
    return HostedModel(name, config, price, secrets, root)


async def readiness(model: Model, config: ModelConfig, root: Path) -> str:
    """Raises ConfigError for a missing library or key. Unlike `prepare`, it downloads nothing."""
    if not isinstance(model.inner if isinstance(model, ActionModel) else model, LocalModel):
        await model.prepare()
        return str(name_of(config.use))
    with needs_extra("local"):
        for library in ("gguf", "huggingface_hub", "xllamacpp"):
            import_module(library)
    return f"{config.use}, {'on this machine' if is_cached(config, root) else 'which is fetched on first use'}"
