"""Where a hosted model is, and which key goes there."""

import os
import re
from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

from checkrein.config import ModelConfig
from checkrein.config.fields import is_model_object, name_of
from checkrein.core.dotenv import dotenv_advice
from checkrein.core.errors import ConfigError
from checkrein.core.secrets import Secrets
from checkrein.files.config import blame

OLLAMA_URL = "http://127.0.0.1:11434/v1"

_FAMILIES = {"openai-chat": "openai", "openai-responses": "openai", "azure-responses": "azure"}
_URL_VARIABLES = {
    "anthropic": ["ANTHROPIC_BASE_URL"],
    "bedrock": ["AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "AWS_ENDPOINT_URL"],
    "google": ["GOOGLE_GEMINI_BASE_URL"],
    "ollama": ["OLLAMA_BASE_URL"],
    "openai": ["OPENAI_BASE_URL"],
}
_AWS = ["AWS_BEARER_TOKEN_BEDROCK", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"]
# Only the providers whose variable is not NAME_API_KEY. Asking pydantic-ai would import it.
_KEY_VARIABLES = {
    "alibaba": ["ALIBABA_API_KEY", "DASHSCOPE_API_KEY"],
    "azure": ["AZURE_OPENAI_API_KEY"],
    "bedrock": _AWS,
    "cloudflare": ["CLOUDFLARE_API_TOKEN"],
    "cohere": ["CO_API_KEY"],
    "gateway": ["PYDANTIC_AI_GATEWAY_API_KEY", "PAIG_API_KEY"],
    "github": [
        "GITHUB_API_KEY",
        "GITHUB_COPILOT_API_KEY",
        "GITHUB_COPILOT_API_TOKEN",
        "COPILOT_GITHUB_TOKEN",
    ],
    "google": ["GOOGLE_API_KEY", "GEMINI_API_KEY"],
    "heroku": ["HEROKU_INFERENCE_KEY"],
    "huggingface": ["HF_TOKEN"],
    "local": [],
    "scripted": [],
    "snowflake": ["SNOWFLAKE_TOKEN"],
    "vercel": ["VERCEL_AI_GATEWAY_API_KEY", "VERCEL_OIDC_TOKEN"],
}


def key_variables(config: ModelConfig) -> list[str]:
    """The environment variables from which this model may take a secret."""
    if config.api_key_env:
        return [config.api_key_env]
    if config.base_url or not isinstance(config.use, str):
        return []
    maker = re.split(r"[-/:]", config.use)[0].lower()
    return list(_KEY_VARIABLES.get(maker, [f"{maker.upper()}_API_KEY"]))


@dataclass(frozen=True)
class Endpoint:
    """A hosted model's provider, address and key."""

    name: str
    config: ModelConfig
    root: Path = Path()
    """The project's folder."""

    @property
    def use(self) -> str:
        return str(name_of(self.config.use))

    @property
    def provider(self) -> str:
        return self.use.partition(":")[0].lower()

    @property
    def model(self) -> str:
        return self.use.partition(":")[2].strip()

    @property
    def family(self) -> str:
        """The provider, whichever of its APIs is used."""
        return _FAMILIES.get(self.provider, self.provider)

    @property
    def extra(self) -> str:
        return self.family if self.family in ("anthropic", "bedrock", "google") else "openai"

    @property
    def url(self) -> str | None:
        """None for the provider's own address."""
        if is_model_object(self.config.use):
            return getattr(self.config.use, "base_url", None)
        ambient = (os.environ.get(variable, "").strip() for variable in _URL_VARIABLES.get(self.family, ()))
        url = self.config.base_url or next(filter(None, ambient), None)
        if self.family != "ollama":
            return url
        if url and re.fullmatch(r"https?://[^/]+/?", url):
            return f"{url.rstrip('/')}/v1"
        return url or OLLAMA_URL

    @property
    def host(self) -> str:
        try:
            parts = urlsplit(self.url or "")
            usable = parts.scheme in ("http", "https") and parts.port != 0
        except ValueError:
            return ""
        return (parts.hostname or "") if usable else ""

    @property
    def on_loopback(self) -> bool:
        try:
            return ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    def key(self) -> str | None:
        """The key to send. None where none is needed, or where the SDK finds its own."""
        if self.config.api_key_env is None and (self.config.base_url or self.family not in _URL_VARIABLES):
            return None
        variables = key_variables(self.config)
        variable = next(filter(os.environ.get, variables if self.family == "google" else ()), variables[0])
        key = os.environ.get(variable, "").strip()
        if not key and (self.config.api_key_env or self.family in ("anthropic", "google", "openai")):
            raise self.missing_key(variable)
        if not (key.isascii() and key.isprintable()):
            raise self.mistake(f"the key in {variable} has a character that no key has; copy it again")
        return key or None

    def headers(self, secrets: Secrets) -> dict[str, str]:
        with blame(f"models.{self.name}.headers"):
            values = {header: secrets[secret].strip() for header, secret in self.config.headers.items()}
        for header, value in values.items():
            if not (value.isascii() and value.isprintable()):
                raise self.mistake(f"the secret for the header {header} has a character that no header can have")
            # A server quotes a token without its scheme.
            secrets.hide(self.config.headers[header], value.split()[-1])
        return values

    def check(self) -> None:
        if not self.provider or not self.model:
            raise self.mistake(f'use = "{self.use}" must be PROVIDER:MODEL, such as "ollama:qwen3"')
        # Neither message quotes the value, which may hold a secret.
        if self.url and not self.host:
            source = "base_url" if self.config.base_url else " or ".join(_URL_VARIABLES[self.family])
            raise self.mistake(f"{source} must be an address such as https://host:port/path")
        if self.config.api_key_env and not self.config.api_key_env.isidentifier():
            raise self.mistake("api_key_env must be the name of an environment variable, not the key itself")

    def missing_key(self, variable: str) -> ConfigError:
        unset = f"the environment variable {variable} is not set; put the key in it"
        return self.mistake(dotenv_advice(variable, self.root) or unset)

    def mistake(self, problem: str) -> ConfigError:
        return ConfigError(f"models.{self.name}: {problem}")
