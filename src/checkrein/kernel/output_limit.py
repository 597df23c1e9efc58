"""Chooses a call's output limit where the configuration leaves it out.

What lies above the model's least limit is the call's extra. A call of unknown outcome is charged its extra too, so
extras get only a share of a cap, and never the room that the next calls need at their least.
"""

from collections.abc import Callable, Sequence

from checkrein.core.money import Room
from checkrein.kernel import budget
from checkrein.kernel.run import Run
from checkrein.models.limits import TokenLimits

SHARE = 4
"""The extras that are open or were lost add up to at most one part in this many of the room under a cap."""


class TooMuchOutput(Exception):
    """A cap has no room for a call's extra, but has for an answer of `tokens`."""

    def __init__(self, tokens: int) -> None:
        self.tokens = tokens


class OutputLimit:
    """One call's output limit. It starts as ample as the window allows, and each cap can lower it."""

    def __init__(self, run: Run, name: str, limits: TokenLimits, input_tokens: int, chain: Sequence[str]) -> None:
        """`chain` has the models that may still be asked the same question."""
        self._kernel, self._limits, self._input_tokens = run.kernel, limits, input_tokens
        self._price = run.kernel.models[name].price
        # Every retry and fallback, and one more call for a re-ask or the next step.
        self._calls_to_come = [name, *(one for one in chain for _ in range(1 + run.kernel.config.models[one].retries))]
        # Once an answer was cut off, room that is kept for short ones would be of no use.
        self._shares = not run.state.was_cut_off
        self.tokens = limits.output_beside(input_tokens)
        if refused := run.state.output_refused.get(name):
            # Some models have a lower maximum than is assumed, and about 4,000 is the most common one.
            self.lower_to(min(refused // 2, 4000))

    @property
    def extra_tokens(self) -> int:
        return self.tokens - self._limits.least_output

    @property
    def worst(self) -> int:
        return self._price.worst(self._input_tokens, self.tokens) if self._price else 0

    @property
    def extra_cost(self) -> int:
        return self.worst - self._price.worst(self._input_tokens, self._limits.least_output) if self._price else 0

    def fit_tokens(self, room: Room) -> None:
        """Lower it for `limits.tokens`."""
        least = self._input_tokens + self._limits.least_output
        spare = self._spare(room, least, lambda _, output: self._input_tokens + output)
        self.lower_to(self._limits.least_output + spare)

    def require_money(self, rooms: Sequence[Room]) -> None:
        """Raises TooMuchOutput unless every money cap can spare the extra."""
        if self._price is None or not (extra := self.extra_cost):
            return
        least = self.worst - extra
        if (spare := min(self._spare(room, least, self._cost_of) for room in rooms)) < extra:
            raise TooMuchOutput(budget.affordable_output(least + spare, self._price, self._input_tokens, self.tokens))

    def _cost_of(self, name: str, output: int) -> int:
        price = self._kernel.models[name].price
        return price.worst(self._input_tokens, output) if price else 0

    def _spare(self, room: Room, least: int, worst: Callable[[str, int], int]) -> int:
        """How much of the room the extra may take. `least` is the worst case of this call without one."""
        if not self._shares:
            return room.left - least
        kept = sum(worst(name, self._kernel.config.models[name].max_output_tokens) for name in self._calls_to_come)
        share = (room.left + room.lost) // SHARE - room.lost - room.reserved
        # Where calls overlap, more are likely to come, and each should get some.
        return min(share // SHARE if room.reserved else share, room.left - room.reserved - kept)

    def lower_to(self, tokens: int) -> None:
        self.tokens = self._limits.within(min(self.tokens, tokens))
