"""The settings of a model: which it is, how it is called and what it costs."""

import re
from datetime import timedelta
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from checkrein.config.fields import Count, Duration, ModelSource, Text, Usd, is_model_object, name_of
from checkrein.config.model_settings import check_settings
from checkrein.config.section import Section

_HEADER = re.compile(r"(?!(host|content-.*|transfer-encoding)$)[\w.-]+", re.ASCII | re.IGNORECASE)


class PriceConfig(Section):
    """A model's price, in USD for a million tokens."""

    input: Usd
    """For tokens of the prompt that are not cached."""
    output: Usd
    """For tokens of the answer, thinking included."""
    cache_read: Usd | None = None
    """The price of these cached tokens. By default the same as `input`."""
    cache_write: Usd | None = None
    """The price of these cached tokens. By default the same as `input`."""


class ModelConfig(Section):
    """A model, and how it is called."""

    use: ModelSource
    """Any pydantic-ai model name, `local:REPO_OR_FILE` or `scripted:FILE`. In Python, also a pydantic-ai `Model`."""
    base_url: Text | None = None
    """An endpoint to use in place of the provider's own. It is sent no key unless `api_key_env` is set."""
    api_key_env: Text | None = None
    """The environment variable that holds the key, in place of the provider's usual one."""
    max_output_tokens: Count = 1024
    """The most tokens in an answer, thinking included. If unset, a hosted model gets up to 16,000, as limits allow."""
    context_tokens: Count | None = None
    """The context window. By default the listed size or 128,000; 8,192 for `local:`, and 4,096 for `ollama:`."""
    native_tools: bool | None = None
    """Whether to use the provider's tool calling. If false, as for `local:`, the model writes its calls as JSON."""
    vision: bool = False
    """Whether it takes pictures and PDFs. Attachments and the browser's screenshots go only to a model that does."""
    price: PriceConfig | None = None
    """USD for a million tokens. A spending cap needs it if the model is not in the genai-prices list."""
    timeout: Duration = timedelta(minutes=2)
    """The longest wait for one attempt."""
    retries: Annotated[int, Field(strict=True, ge=0, le=10)] = 2
    """Further attempts after a timeout, a rate limit or an outage."""
    fallback: str | None = None
    """The model to ask when this one stays down or is switched off."""
    settings: dict[str, Any] = {}
    """pydantic-ai's model settings, such as `temperature` and `thinking`."""
    headers: dict[str, str] = {}
    """For each HTTP header to add, the name of a secret."""

    @model_validator(mode="after")
    def _check_settings(self) -> Self:
        provider = "scripted" if callable(self.use) else str(name_of(self.use)).partition(":")[0].lower()
        check_settings(self.settings, provider, has_price=self.price is not None)
        for header in self.headers:
            if not _HEADER.fullmatch(header):
                raise ValueError(f'headers: "{header[:60]}" is not the name of a header that can be set')
        if is_model_object(self.use):
            if self.base_url or self.api_key_env:
                raise ValueError("a Model object has its own address and key; leave out base_url and api_key_env")
            model: Any = self.use
            while model is not None:
                if hasattr(model, "models"):
                    raise ValueError(
                        "a FallbackModel makes calls that spending caps cannot count; use the setting fallback instead"
                    )
                check_settings(dict(model.settings or {}), provider, has_price=self.price is not None)
                model = getattr(model, "wrapped", None)
        return self
