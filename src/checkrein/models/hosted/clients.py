"""Each provider's SDK, set up to send one request, to one address, with only the key meant for it."""

import inspect
import os
from contextlib import AsyncExitStack
from typing import Any

import httpx2
from pydantic_ai.exceptions import UserError
from pydantic_ai.models import Model, infer_model
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.providers import Provider, infer_provider, infer_provider_class

from checkrein.core.errors import hint
from checkrein.models.hosted.endpoints import Endpoint, key_variables
from checkrein.models.hosted.quirks import counting_every_token, restore_error_status

PROVIDERS = ("anthropic", "bedrock", "google", "ollama", "openai", "openai-chat")

# Given no key at all, an SDK would send the one in the environment.
_NO_KEY = "no-key"
_CONNECT_SECONDS = 5


def open_model(endpoint: Endpoint, closing: AsyncExitStack) -> Model:
    build = {"anthropic": _anthropic, "bedrock": _bedrock, "google": _google, "ollama": _openai, "openai": _openai}
    try:
        given = endpoint.config.use
        model = _copied(given) if isinstance(given, Model) else build.get(endpoint.family, _other)(endpoint, closing)
    except UserError as error:
        raise endpoint.mistake(str(error).split(". ")[0]) from None
    adapter = unwrapped(model)
    if any(kind.__name__ in ("OpenAIChatModel", "OpenAIResponsesModel") for kind in type(adapter).__mro__):
        adapter.__class__ = counting_every_token(adapter.__class__)
    if isinstance(given, Model) and _retries_by_itself(adapter):
        raise endpoint.mistake(
            'its boto client retries, which nothing reserves; give it retries={"total_max_attempts": 1}'
        )
    return model


def unwrapped(model: Model) -> Model:
    return unwrapped(model.wrapped) if isinstance(model, WrapperModel) else model


def _copied(model: Model) -> Model:
    """The user's object stays as it is. Its client is shared, and is theirs to close."""
    copied = object.__new__(type(model))
    vars(copied).update(vars(model))
    if isinstance(copied, WrapperModel):
        copied.wrapped = _copied(copied.wrapped)
    return copied


def _retries_by_itself(model: Any) -> bool:
    """The other SDKs are told with each call not to."""
    meta = getattr(getattr(model, "client", None), "meta", None)
    return meta is not None and meta.config.retries.get("total_max_attempts") != 1


def _http_client(endpoint: Endpoint) -> httpx2.AsyncClient:
    seconds = endpoint.config.timeout.total_seconds()
    return httpx2.AsyncClient(
        timeout=httpx2.Timeout(seconds, connect=min(seconds, _CONNECT_SECONDS)),
        follow_redirects=False,
        limits=httpx2.Limits(max_connections=1000),
        event_hooks={"response": [restore_error_status]},
    )


def _model(endpoint: Endpoint, provider: Provider[Any]) -> Model:
    return infer_model(f"{endpoint.provider}:{endpoint.model}", lambda _: provider)


def _options(endpoint: Endpoint, ambient_headers: str, omit: object) -> dict[str, Any]:
    """The arguments that the Anthropic and OpenAI clients share."""
    key, http = endpoint.key() or _NO_KEY, _http_client(endpoint)
    headers: dict[str, object] = {}
    if endpoint.config.base_url or endpoint.family == "ollama":
        # The SDKs add headers from the environment, which are meant for the provider's own address.
        names = [line.partition(":")[0].strip() for line in os.environ.get(ambient_headers, "").split("\n")]
        for name in filter(None, [*names, "OpenAI-Organization", "OpenAI-Project"]):
            headers[name] = f"Bearer {key}" if name.lower() == "authorization" else omit
    return {
        "api_key": key,
        "base_url": endpoint.url,
        "default_headers": headers,
        "max_retries": 0,
        "timeout": http.timeout,
        "http_client": http,
    }


def _anthropic(endpoint: Endpoint, closing: AsyncExitStack) -> Model:
    from anthropic import AsyncAnthropic, omit
    from anthropic.types.beta import BetaMessage, BetaUsage
    from pydantic_ai.messages import ModelResponse
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    class UsageOptional(AnthropicModel):
        """A chat model that also accepts a response with no usage."""

        def _process_response(self, response: BetaMessage, *args: Any, **kwargs: Any) -> ModelResponse:
            response.usage = response.usage or BetaUsage(input_tokens=0, output_tokens=0)
            return super()._process_response(response, *args, **kwargs)

    client = AsyncAnthropic(**_options(endpoint, "ANTHROPIC_CUSTOM_HEADERS", omit), open_telemetry=False)
    closing.push_async_callback(client.close)
    # Unless the call itself has a timeout, the SDK may insist that a long answer be streamed.
    settings: Any = {"timeout": client.timeout}
    return UsageOptional(endpoint.model, provider=AnthropicProvider(anthropic_client=client), settings=settings)


def _openai(endpoint: Endpoint, closing: AsyncExitStack) -> Model:
    from openai import AsyncOpenAI, omit

    client = AsyncOpenAI(**_options(endpoint, "OPENAI_CUSTOM_HEADERS", omit))
    closing.push_async_callback(client.close)
    provider: Any = infer_provider_class(endpoint.provider)
    return _model(endpoint, provider(openai_client=client))


def _google(endpoint: Endpoint, closing: AsyncExitStack) -> Model:
    from google.genai.types import HttpRetryOptions
    from pydantic_ai.providers.google import GoogleProvider

    key, http, once = endpoint.key() or _NO_KEY, _http_client(endpoint), HttpRetryOptions(attempts=1)
    closing.push_async_callback(http.aclose)
    return _model(endpoint, GoogleProvider(api_key=key, http_client=http, base_url=endpoint.url, retry_options=once))


def _bedrock(endpoint: Endpoint, closing: AsyncExitStack) -> Model:
    import boto3  # type: ignore[import-untyped]
    from botocore import UNSIGNED  # type: ignore[import-untyped]
    from botocore.config import Config  # type: ignore[import-untyped]
    from botocore.exceptions import BotoCoreError, ClientError  # type: ignore[import-untyped]
    from pydantic_ai.providers.bedrock import BedrockProvider

    key = endpoint.key()
    signed = key is None and endpoint.config.base_url is None
    seconds = endpoint.config.timeout.total_seconds()
    config = Config(
        signature_version="v4" if signed else UNSIGNED,
        retries={"mode": "standard", "total_max_attempts": 1},
        read_timeout=seconds,
        connect_timeout=min(seconds, _CONNECT_SECONDS),
        max_pool_connections=64,
    )
    try:
        session = boto3.Session(region_name=os.environ.get("AWS_REGION") or None)
        if signed and session.get_credentials() is None:
            raise endpoint.mistake(
                "no AWS credentials were found; set AWS_BEARER_TOKEN_BEDROCK, AWS_PROFILE,"
                " or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
            )
        if not session.region_name and not endpoint.config.base_url:
            raise endpoint.mistake("Bedrock needs a region; set AWS_REGION")
        # boto wants a region even where the address is given and nothing is signed.
        region = session.region_name or "us-east-1"
        client = session.client("bedrock-runtime", region, endpoint_url=endpoint.url, config=config)
    except (BotoCoreError, ClientError, ValueError) as error:
        raise endpoint.mistake(f"the AWS settings cannot be used: {error}") from None

    def authorise(request: Any, **_: object) -> None:
        request.headers["Authorization"] = f"Bearer {key}"

    def complete(parsed: dict[str, Any], **_: object) -> None:
        if "output" in parsed:
            parsed.setdefault("usage", {"inputTokens": 0, "outputTokens": 0})
            parsed.setdefault("stopReason", None)

    if key:
        client.meta.events.register("before-send.bedrock-runtime", authorise)
    client.meta.events.register("after-call.bedrock-runtime", complete)
    closing.callback(client.close)
    return _model(endpoint, BedrockProvider(bedrock_client=client))


def _other(endpoint: Endpoint, closing: AsyncExitStack) -> Model:
    config = endpoint.config
    try:
        kind: Any = infer_provider_class(endpoint.provider)
    except ValueError:
        advice = hint(endpoint.provider, [*PROVIDERS, "local", "scripted"])
        raise endpoint.mistake(f'"{endpoint.provider}" is not a provider; {advice}') from None
    except ImportError as error:
        raise endpoint.mistake(str(error)) from None
    given = {"base_url": config.base_url} if config.base_url else {}
    if config.base_url or config.api_key_env:
        given["api_key"] = endpoint.key() or _NO_KEY
    if given and ("/" in endpoint.provider or not given.keys() <= inspect.signature(kind).parameters.keys()):
        setting = "base_url" if config.base_url else "api_key_env"
        raise endpoint.mistake(
            f'"{endpoint.provider}" takes no {setting}; leave it out, or use "openai-chat:{endpoint.model}"'
            " with a base_url"
        )
    http: dict[str, Any] = {}
    if "/" not in endpoint.provider and {"openai_client", "http_client"} <= inspect.signature(kind).parameters.keys():
        http["http_client"] = _http_client(endpoint)
        closing.push_async_callback(http["http_client"].aclose)
    try:
        provider = kind(**given, **http) if given or http else infer_provider(endpoint.provider)
    except UserError:
        variables = key_variables(config)
        if variables and not any(map(os.environ.get, variables)):
            raise endpoint.missing_key(variables[0]) from None
        raise

    async def close() -> None:
        # A provider closes its client when its last user leaves.
        async with provider:
            pass

    closing.push_async_callback(close)
    return _model(endpoint, provider)
