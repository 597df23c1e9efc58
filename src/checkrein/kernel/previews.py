"""What a person is shown in place of a call's raw arguments."""

import logging
from collections.abc import Mapping
from typing import Any

from checkrein.core.values import to_value
from checkrein.kernel.proposal_functions import NoValue, ProposalFunction
from checkrein.kernel.run import Run

LOG = logging.getLogger("checkrein")


async def describe(run: Run, key: str, preview: ProposalFunction, values: Mapping[str, Any]) -> dict[str, Any]:
    """A sentence becomes `text`. If the function fails there is nothing, and the person has the arguments to go by."""
    try:
        shown = to_value(await preview.call(run.context(key), values, run.host_loop))
    except (NoValue, ValueError) as error:
        LOG.warning("the preview %s gave nothing: %s", preview.function.name, run.kernel.secrets.scrub(str(error)))
        return {}
    return shown if isinstance(shown, dict) else {} if shown is None else {"text": shown}
