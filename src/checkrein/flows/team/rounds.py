"""A team's run goes in rounds: the demand, and then each follow-up. A round's steps have keys of their own."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from checkrein.core.attachments import StoredAttachment
from checkrein.core.events import Told
from checkrein.core.state import State
from checkrein.flows.team.events import StepResult, TeamStarted

BASE = "base"
_NUMBERED = re.compile(r"(.+) (\d+)-(\d+)")


@dataclass(frozen=True)
class Round:
    """One request, from the check of its base to its delivery."""

    number: int
    request: str
    base: str
    """The commit that its work starts from. A follow-up has one once its base has been checked."""
    attachments: Sequence[StoredAttachment]

    def key(self, step: str, attempt: int = 1) -> str:
        """`attempt` counts the drafts of a plan, or the tries at the whole. The very first has the bare name."""
        return step if self.number == attempt == 1 else f"{step} {self.number}-{attempt}"

    def label(self, part: str = "") -> str:
        """Names a member's run in the bill and in a script, as in `follow-up 1 mend 2`."""
        return f"{f'follow-up {self.number - 1}' * (self.number > 1)} {part}".strip()


class StepKey(NamedTuple):
    """The parts of a key that `Round.key` made."""

    step: str
    round: int
    attempt: int

    @classmethod
    def parse(cls, key: str) -> "StepKey":
        match = _NUMBERED.fullmatch(key)
        return cls(match[1], int(match[2]), int(match[3])) if match else cls(key, 1, 1)


def rounds(state: State) -> list[Round]:
    started = state.started.view(TeamStarted)
    found = [Round(1, started.goal, started.base, started.attachments)]
    for event in state.events:
        if isinstance(event, Told) and event.about == "message":
            round = Round(len(found) + 1, event.text, "", event.attachments)
            checked = state.proposals[key].result if (key := round.key(BASE)) in state.proposals else None
            found.append(replace(round, base=checked.view(StepResult).commit or "") if checked else round)
    return found
