"""Which of pydantic-ai's model settings a project may give.

It is a list of those that are known to be safe, since a setting that lengthens an answer, adds a call or changes
the price would get round the reservation.
"""

from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter, ValidationError

from checkrein.core.errors import hint

_Table = dict[str, Any]
_Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
SAFE: dict[str, Any] = {
    "temperature": Annotated[float, Field(ge=0, allow_inf_nan=False)],
    "top_p": Annotated[float, Field(ge=0, le=1)],
    "top_k": int,
    "seed": int,
    "presence_penalty": Annotated[float, Field(ge=-2, le=2)],
    "frequency_penalty": Annotated[float, Field(ge=-2, le=2)],
    "logit_bias": dict[str, int],
    "stop_sequences": list[str],
    "parallel_tool_calls": bool,
    "thinking": Literal[True, False, "minimal", "low", "medium", "high", "xhigh", "max"],
    "thinking_summary": bool,
    "cache": Literal[True, False, "5m", "30m", "1h", "12h"],
    "service_tier": Literal["auto", "default", "flex", "priority"],
    "extra_body": _Table,
    "anthropic_effort": _Effort,
    "anthropic_inference_geo": str,
    "anthropic_metadata": _Table,
    "anthropic_speed": Literal["standard", "fast"],
    "anthropic_thinking": _Table,
    "anthropic_thinking_display": str,
    "bedrock_guardrail_config": _Table,
    "bedrock_inference_profile": str,
    "bedrock_performance_configuration": _Table,
    "bedrock_request_metadata": dict[str, str],
    "bedrock_thinking_display": str,
    "google_labels": dict[str, str],
    "google_safety_settings": list[_Table],
    "google_thinking_config": _Table,
    "groq_reasoning_effort": str,
    "groq_reasoning_format": str,
    "openai_prompt_cache_key": str,
    "openai_reasoning_effort": _Effort,
    "openai_reasoning_summary": str,
    "openai_safety_identifier": str,
    "openai_service_tier": str,
    "openai_store": bool,
    "openai_text_verbosity": Literal["low", "medium", "high"],
    "openai_user": str,
    "openrouter_provider": _Table,
    "openrouter_reasoning": _Table,
}
_AT_LIST_PRICE: dict[str, tuple[object, ...]] = {
    "cache": (True, False, "5m"),
    "service_tier": ("auto", "default", "flex"),
    "anthropic_inference_geo": ("global",),
    "anthropic_speed": ("standard",),
    "bedrock_inference_profile": (),
    "bedrock_performance_configuration": (),
    "openai_service_tier": ("auto", "default", "flex"),
}
"""Any other value of these can cost more than the list says."""
_IN_THE_BODY = (
    "chat_template_kwargs",
    "enable_thinking",
    "keep_alive",
    "metadata",
    "min_p",
    "reasoning",
    "reasoning_effort",
    "repeat_penalty",
    "repetition_penalty",
    "think",
    "thinking",
    "top_k",
    "user",
)
_OURS = {
    "max_tokens": "max_output_tokens",
    "max_retries": "retries",
    "timeout": "timeout",
    "request_timeout": "timeout",
    "extra_headers": "headers",
}
_OWN_API = ("anthropic", "bedrock", "google", "groq")


def check_settings(settings: dict[str, Any], provider: str, *, has_price: bool) -> None:
    """Raises ValueError, which says what to write instead."""
    for key, value in settings.items():
        if key in _OURS:
            raise ValueError(f"settings.{key} cannot be given; set the model's own {_OURS[key]}")
        if key not in SAFE:
            raise ValueError(f"settings.{key} is not a setting that Checkrein passes on; {hint(key, SAFE)}")
        if not _reads(provider, key.partition("_")[0]):
            raise ValueError(f"settings.{key} is another provider's, and {provider} would ignore it; remove it")
        try:
            TypeAdapter(SAFE[key]).validate_python(value, strict=True)
        except ValidationError as invalid:
            raise ValueError(
                f"settings.{key}: {invalid.errors()[0]['msg'].replace('Input should', 'it must')}"
            ) from None
        if key in _AT_LIST_PRICE and value not in _AT_LIST_PRICE[key] and not has_price:
            raise ValueError(f"settings.{key} can cost more than the list price; set the model's price too")
    for key in settings.get("extra_body", ()):
        if key not in _IN_THE_BODY:
            raise ValueError(f"settings.extra_body.{key} could change what a call costs; {hint(key, _IN_THE_BODY)}")


def _reads(provider: str, prefix: str) -> bool:
    """A stand-in takes any provider's settings, so that a test need change only `use`."""
    if provider in ("scripted", "local", "function", "test") or prefix not in (*_OWN_API, "openai", "openrouter"):
        return True
    return not provider.startswith(_OWN_API) if prefix == "openai" else provider.startswith(prefix)
