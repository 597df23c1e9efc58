"""Which attachments a model can be sent."""

from collections.abc import Sequence
from io import BytesIO
from typing import Literal

from checkrein.config import ModelConfig
from checkrein.core.attachments import PDF, Attachment
from checkrein.models.hosted.endpoints import Endpoint

_NO_PDFS = ("ollama", "vllm", "deepseek", "groq", "cerebras")
_LARGEST = {("anthropic", "images"): 3_930_000, ("bedrock", "images"): 3_750_000, ("bedrock", "pdfs"): 4_500_000}
"""In bytes, where a provider takes less than Checkrein does. Anthropic's 5 MiB are counted in base64."""
_LONGEST_SIDE = {"anthropic": 8000, "bedrock": 8000}
"""In pixels. OpenAI and Gemini scale a picture down instead."""
_MOST_PDFS = {"bedrock": 5}


def kinds_taken(config: ModelConfig) -> list[Literal["images", "pdfs"]]:
    family = Endpoint("", config).family
    if not config.vision or family == "local":
        return []
    return ["images"] if family in _NO_PDFS else ["images", "pdfs"]


def why_not_taken(name: str, config: ModelConfig, attachment: Attachment, beside: Sequence[Attachment]) -> str | None:
    family, kind = Endpoint(name, config).family, "pdfs" if attachment.media_type == PDF else "images"
    if family == "local":
        return f"the model {name} is local, and takes only text"
    if not config.vision:
        return f"the model {name} takes only text; if it can read pictures, set models.{name}.vision = true"
    if kind not in kinds_taken(config):
        return f"the provider of the model {name} takes no PDFs; send the pages as pictures"
    if family == "google" and attachment.media_type == "image/gif":
        return f"the provider of the model {name} takes no GIFs; convert it to PNG"
    if (most := _LARGEST.get((family, kind))) and len(attachment.data) > most:
        return f"the provider of the model {name} takes such files up to {most / 10**6:g} MB; make it smaller"
    if kind == "images" and (most := _LONGEST_SIDE.get(family)) and (side := _longest_side(attachment)) > most:
        return (
            f"it is {side:,} pixels long, and the provider of the model {name} takes up to {most:,} a side; "
            "make it smaller, or cut it into parts"
        )
    if (most := _MOST_PDFS.get(family)) and sum(one.media_type == PDF for one in (*beside, attachment)) > most:
        return f"the provider of the model {name} takes {most} PDFs at once; join them, or send fewer"
    return None


def _longest_side(picture: Attachment) -> int:
    """Negative if its header cannot be read, which is then for the provider to judge."""
    import imagesize  # type: ignore[import-untyped]

    return int(max(imagesize.get(BytesIO(picture.data))))
