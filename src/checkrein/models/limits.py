"""How much a model can be sent and may write, where its configuration does not say."""

import re
from dataclasses import dataclass

from checkrein.config import ModelConfig
from checkrein.models.hosted.endpoints import Endpoint
from checkrein.models.hosted.prices import listed_window
from checkrein.models.local.model import DEFAULT_CONTEXT_TOKENS

BYTES_A_TOKEN = 3
"""On the low side for prose and code, so that a window is seldom fuller than it is taken to be."""
USUAL_WINDOW = 128_000
OLLAMA_WINDOW = 4096
"""What Ollama gives a model on most machines. It drops the start of a longer prompt, and says nothing."""
_OUTPUT = {
    r"meta\.llama3-(8|70)b|titan": 2048,
    r"claude-(3-(haiku|sonnet|opus|5-sonnet-202406)|v?[12]|instant)|gpt-(3|4(-|$)|4o-2024-05)": 4000,
    r"nova-(?!2)|command(?!-a)|jamba|aya-|meta\.llama|mistral\.mi[sx]tral-(.*7b|.*2402)|deepseek-coder$": 4000,
    r"claude-(?!3)|gpt-(4o|4\.1|[5-9])|(^|/)o[1-9]|gemini-(2\.5|[3-9])|nova-2|command-a-(reasoning|plus)": 16_000,
}
"""By a model's name, an ample length that is within its maximum. The price list does not have that maximum."""
_USUAL_OUTPUT = 8000
_OPENAIS = re.compile(r"gpt-\d|o\d")


@dataclass(frozen=True, slots=True)
class TokenLimits:
    """A model's context window, and the range within which each call's output limit is chosen."""

    window: int
    least_output: int
    most_output: int
    window_is_listed: bool = False
    """A listing can be out of date, so the provider has the last word."""

    def output_beside(self, prompt_bytes: int) -> int:
        return self.within(self.window - prompt_bytes // BYTES_A_TOKEN)

    def within(self, room: int) -> int:
        return max(self.least_output, min(self.most_output, room))


def token_limits(config: ModelConfig) -> TokenLimits:
    """It may load the listing, which is slow."""
    endpoint, listed = Endpoint("", config), None
    if assumes_ollamas_window(config):
        window = OLLAMA_WINDOW
    elif not is_hosted(config):
        window = DEFAULT_CONTEXT_TOKENS if endpoint.provider == "local" else USUAL_WINDOW
    else:
        listed = None if config.context_tokens else listed_window(endpoint)
        window = listed or USUAL_WINDOW
    return TokenLimits(config.context_tokens or window, config.max_output_tokens, most_output(config), bool(listed))


def is_hosted(config: ModelConfig) -> bool:
    return not callable(config.use) and Endpoint("", config).provider not in ("local", "scripted")


def assumes_ollamas_window(config: ModelConfig) -> bool:
    endpoint = Endpoint("", config)
    on_own_server = endpoint.host != "ollama.com" and not endpoint.model.endswith(("-cloud", ":cloud"))
    return endpoint.family == "ollama" and on_own_server and config.context_tokens is None


def most_output(config: ModelConfig) -> int:
    if "max_output_tokens" in config.model_fields_set or not is_hosted(config):
        return config.max_output_tokens
    name = Endpoint("", config).model.lower()
    return next((tokens for pattern, tokens in _OUTPUT.items() if re.search(pattern, name)), _USUAL_OUTPUT)


def most_tools(config: ModelConfig) -> int | None:
    """Where the provider is known to have a limit. Chat Completions has one, and the Responses API does not."""
    endpoint = Endpoint("", config)
    if endpoint.provider == "openai-chat":
        return 128 if _OPENAIS.match(endpoint.model) else None
    return 512 if endpoint.family == "google" else {"azure": 128, "deepseek": 128, "groq": 128}.get(endpoint.provider)


def window_advice(name: str, config: ModelConfig) -> str:
    if assumes_ollamas_window(config):
        return (
            f"Ollama is taken to hold {OLLAMA_WINDOW:,} tokens; start it with OLLAMA_CONTEXT_LENGTH=32768, "
            f"and set models.{name}.context_tokens to the same"
        )
    return f"send less, or if the model holds more, raise models.{name}.context_tokens"
