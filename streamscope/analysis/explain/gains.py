"""A fix's gain over all runs, and its range."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from statistics import median

import numpy as np

from streamscope.analysis.explain import fixes
from streamscope.analysis.explain.fixes import Fix
from streamscope.analysis.explain.result import Finding
from streamscope.analysis.replay.hardware import Estimate
from streamscope.analysis.replay.model import Model
from streamscope.analysis.replay.neighbours import neighbours_share
from streamscope.analysis.replay.prediction import predicted_run, typical_ns
from streamscope.analysis.replay.request import Request
from streamscope.analysis.selection import STEADY

# Tracing, and luck, slow the host: the program itself may well need only this much of its host time.
_QUICK_HOST = 0.75
_DRIFT = 0.1  # of a gain: a fix also shifts what the model holds still


class Gains:
    """Runs differ in length and in the host's speed, so each run's gain counts as a share of that run."""

    def __init__(self, own: Model, models: Sequence[Model], within: str | None) -> None:
        self._own, self._models, self._within = own, models, within
        self._neighbours_share = neighbours_share(own) or 0
        timed = [own] if within == STEADY else models  # a time of steps goes with their number
        self.replayed_ns = typical_ns((model.as_recorded.time_ns for model in timed), within)
        self.whole_ns = typical_ns((model.baseline.time_ns for model in timed), within)
        self.untraced_ns = self.whole_ns if own.knows_tracer else None

    def _shares(self, requests: Sequence[Request], own_ns: int) -> list[float]:
        def gain_ns(model: Model) -> int:
            if model is self._own:
                return own_ns
            return model.baseline.time_ns - model.replay(fixes.resolved(model, requests)).time_ns

        return [gain_ns(model) / max(model.baseline.time_ns, 1) for model in self._models]

    def of(self, requests: Sequence[Request], own_ns: int) -> int:
        return round(self.whole_ns * median(self._shares(requests, own_ns)))

    @cached_property
    def _quick_ns(self) -> int:
        return max(self._own.replay((), host_time=_QUICK_HOST).time_ns, 1)

    def finding(self, fix: Fix, *, ranged: bool) -> Finding:
        """With the median gain. A fix that was measured in a stage of its own keeps its gain there."""
        model, whole = self._own, max(self._own.baseline.time_ns, 1)
        shares = (
            self._shares([fix.request], fix.gain_ns) if fix.within == self._within else [fix.gain_ns / whole]
        )
        gain = median(shares)
        predicted = partial(predicted_run, model.trace, self._within, fix.changes)
        found = replace(
            fix.finding,
            gain_ns=round(gain * self.whole_ns),
            request=fix.request.without_rows(),
            predicted_run=predicted,
        )
        if not ranged:
            return found
        others = [
            model.replay(fix.changes, Estimate.LOW).time_ns / whole,
            model.replay(fix.least or fix.changes, Estimate.HIGH).time_ns / whole,
            model.replay(fix.changes, host_time=_QUICK_HOST).time_ns / self._quick_ns,
        ]
        shift = gain - fix.gain_ns / whole
        ends = [gain, *np.quantile(shares, [0.25, 0.75]), *(1 - left + shift for left in others)]
        margin = _DRIFT * min(abs(gain), 1 - gain) + self._neighbours_share * (1 - gain)
        low, high = min(ends) - margin, min(max(ends) + margin, 1)
        low = max(low, min(0, *ends))
        return replace(
            found, gain_low_ns=round(low * self.whole_ns), gain_high_ns=round(high * self.whole_ns)
        )
