"""A webhook's request: where it goes, what it says, and its signature in the Standard Webhooks way."""

import hmac
import html
import json
from base64 import b64decode, b64encode
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from checkrein.config.webhooks import WebhookConfig, web_address
from checkrein.core.errors import ConfigError
from checkrein.core.secrets import Secrets
from checkrein.journal.outbox import OutboxMessage

SHORTEST_KEY = 24
LONGEST_TEXT = 3000
"""Slack refuses a longer section."""


class WebhookEndpoint:
    """One receiver. Raises ConfigError if a secret is missing or malformed, so that nothing goes out unsigned."""

    def __init__(self, config: WebhookConfig, secrets: Secrets) -> None:
        self._config = config
        self._key = None if config.secret is None else _key(config.secret, secrets[config.secret])
        try:
            self.url = config.url or web_address(secrets[config.url_secret or ""].strip())
        except ValueError as error:
            raise ConfigError(f'the secret "{config.url_secret}" {error}') from None

    def request(self, message: OutboxMessage, now: int) -> tuple[dict[str, str], bytes]:
        """The headers and the body of an attempt at `now`, in Unix time."""
        payload = json.loads(message.body)
        data = payload["data"]
        if self._config.console:
            page = f"approvals/{data['approval']}" if "approval" in data else f"runs/{data['run']}"
            data["url"] = f"{self._config.console.rstrip('/')}/{page}"
        body = json.dumps(_slack(data) if self._config.format == "slack" else payload).encode()
        headers = {"content-type": "application/json", "user-agent": "checkrein"}
        headers |= {"webhook-id": message.id, "webhook-timestamp": str(now)}
        if self._key is not None:
            signature = hmac.digest(self._key, f"{message.id}.{now}.".encode() + body, "sha256")
            headers["webhook-signature"] = f"v1,{b64encode(signature).decode()}"
        return headers, body


def _key(name: str, value: str) -> bytes:
    encoded = value.strip().removeprefix("whsec_").rstrip("=")
    with suppress(ValueError):
        if len(key := b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)) >= SHORTEST_KEY:
            return key
    raise ConfigError(
        f'the secret "{name}" must be whsec_ and then at least {SHORTEST_KEY} bytes in base64; '
        'echo "whsec_$(openssl rand -base64 32)" makes one'
    )


def _slack(data: dict[str, Any]) -> dict[str, Any]:
    who = data["actor"] + (f" of {data['tenant']}" if data["tenant"] else "")
    if "approval" in data:
        state = "has an unknown outcome" if data["about"] == "unknown_outcome" else "waits for approval"
        needs = f" It needs: {', '.join(data['needs'])}." if data["needs"] else ""
        what = data["name"] + (f": {data['tool']}" if data["tool"] not in (None, data["name"]) else "")
        text = f"{what} {state}. Asked by {who}.{needs} Approval {data['approval']}"
    else:
        text = f"{data['name']}: {data['status'].replace('_', ' ')}. Asked by {who}. Run {data['run']}"
    # Slack reads &, < and > as markup. In plain text it finds no mentions, links or emphasis either.
    text = html.escape(text, quote=False)[:LONGEST_TEXT]
    parts: list[dict[str, Any]] = [{"type": "plain_text", "text": text, "emoji": False}]
    if url := data.get("url"):
        parts.append({"type": "mrkdwn", "text": f"<{quote(url, safe=':/%[]')}|Open in Checkrein>"})
    return {"text": text, "mrkdwn": False, "blocks": [{"type": "section", "text": part} for part in parts]}
