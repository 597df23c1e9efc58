"""The settings of a lighthouse gate."""

from typing import Annotated, Literal

from pydantic import AfterValidator, AliasChoices, Field

from checkrein.config.fields import Count, Names, Text
from checkrein.config.gates import GateConfig
from checkrein.config.section import Section


def _score(value: float) -> float:
    if not 0 <= value <= 1:
        raise ValueError("a floor runs from 0 to 1; for the 90 that Lighthouse's report shows, write 0.9")
    return value


Floor = Annotated[float, Field(strict=True), AfterValidator(_score)]
Bound = Annotated[float, Field(strict=True, ge=0, allow_inf_nan=False)]


class LighthouseFloors(Section):
    """The least score in each of Lighthouse's categories, under its own names."""

    performance: Floor = 0.9
    """For Lighthouse's category Performance. It fails the gate only with `timing_blocks`."""
    accessibility: Floor = 0.9
    """For Lighthouse's category Accessibility."""
    best_practices: Floor = Field(
        default=0.9,
        validation_alias=AliasChoices("best-practices", "best_practices"),
        serialization_alias="best-practices",
    )
    """For Lighthouse's category Best Practices."""
    seo: Floor = 0.9
    """For Lighthouse's category SEO."""


class LighthouseGateConfig(GateConfig):
    """A gate that measures pages of a built site with Lighthouse."""

    kind: Literal["lighthouse"] = "lighthouse"
    folder: Text
    """The built site."""
    base_url: Text = "/"
    """Where it is published, such as `https://example.org/blog/`. It is served under that path."""
    pages: Annotated[Names, Field(min_length=1)] = ["/"]
    """Paths such as `/posts/first/`, or files inside the folder. No globs: each page is a whole run."""
    floors: LighthouseFloors = Field(default_factory=LighthouseFloors)
    """The least score, from 0 to 1, in each of Lighthouse's categories."""
    lcp_ms: Bound = 2500
    """The highest Largest Contentful Paint that passes, in milliseconds."""
    cls: Bound = 0.1
    """The highest Cumulative Layout Shift that passes."""
    samples: Annotated[Count, Field(le=99)] = 1
    """How many times to measure each page. The median is used."""
    timing_blocks: bool = False
    """Whether the performance score and LCP can fail the gate. Off by default, since they depend on the machine."""
    other_hosts: bool = False
    """Whether pages may load from other hosts, such as a font service."""
    program: Text | None = None
    """The path of `lighthouse`, where it is not found by itself."""
