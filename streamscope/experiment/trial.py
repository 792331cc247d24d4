"""`try`: runs a program with and without the stream syncs at some sites."""

import hashlib
import random
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from streamscope.analysis.columns import ints, times
from streamscope.errors import StreamscopeError
from streamscope.experiment.ab import Turn, schedule
from streamscope.experiment.trial_plan import Plan, host_windows, plan_trial
from streamscope.experiment.trial_result import EXIT_STATUS, Sample, Trial, conclude
from streamscope.files import scratch_folder, unreadable, write_stamp
from streamscope.recording.process import Launcher
from streamscope.recording.runner import Recorder
from streamscope.recording.settings import Settings
from streamscope.recording.skipping import Skipper
from streamscope.trace.intervals import Intervals, covering, sum_by_group
from streamscope.trace.model import Trace
from streamscope.trace.tables import NONE

_NORMAL, _SKIPPING = "normal", "skipping"


class Trials:
    """`outputs` are files that the command writes. They are read after each run and never touched."""

    def __init__(
        self, command: Sequence[str], outputs: Sequence[Path], launcher: Launcher, tell: Callable[[str], None]
    ) -> None:
        self._command, self._outputs, self._launcher, self._tell = command, outputs, launcher, tell
        for path in outputs:
            if path.exists() and not path.is_file():
                raise StreamscopeError(f"--output {path}: is not a plain file; name each file to compare")

    def run(self, sites: Sequence[str], within: str | None, repeat: int) -> Trial | None:
        """None if it was interrupted."""
        self._tell("recording once, to find the syncs")
        recorded = Recorder(Settings(), self._launcher, subprocess.DEVNULL).run(self._command)
        if self._launcher.interrupted_by:
            return None
        if recorded.trace is None:
            raise StreamscopeError(f"{self._command[0]}: {recorded.why_empty}")
        self._check_status(recorded.status)
        plan = plan_trial(recorded.trace, sites, within)
        skipper = Skipper(plan.frames, self._launcher)
        if (unseen_ns := skipper.unseen_ns()) is None:
            plan.warnings.append("the empty calls cost more than is shown: CUPTI's share could not be timed")
        # Ending on a normal run leaves the program's files as they should be.
        turns = [*schedule((_NORMAL, _SKIPPING), repeat - 1, 0, random.Random())]
        turns += [Turn(_SKIPPING, repeat), Turn(_NORMAL, repeat)]
        samples: dict[str, list[Sample]] = {_NORMAL: [], _SKIPPING: []}
        for position, turn in enumerate(turns, 1):
            self._tell(f"[{position}/{len(turns)}] {turn.side}, run {turn.round}")
            sample = self._sample(skipper, plan, unseen_ns or 0, skips=turn.side == _SKIPPING)
            if sample is None:
                self._tell("interrupted: files that the program wrote may come from a skipping run")
                return None
            samples[turn.side].append(sample)
        return conclude(sites, plan, samples[_NORMAL], samples[_SKIPPING])

    def _check_status(self, status: int | None) -> None:
        if status:
            raise StreamscopeError(
                f"{self._command[0]}: failed with status {status} with nothing skipped; make it pass first"
            )

    def _sample(self, skipper: Skipper, plan: Plan, unseen_ns: int, *, skips: bool) -> Sample | None:
        if self._launcher.interrupted_by:
            return None
        stamps = list(map(write_stamp, self._outputs))
        with scratch_folder(self._command[0]) as folder:
            with (folder / "stdout").open("wb") as stdout:
                trace = skipper.run(self._command, stdout, skips=skips)
            results = {EXIT_STATUS: str(trace.facts.exit_status), "stdout": _digest(folder / "stdout")}
        if self._launcher.interrupted_by:
            return None
        for path, stamp in zip(self._outputs, stamps, strict=True):
            results[f"file {path}"] = None if write_stamp(path) in (None, stamp) else _digest(path)
        if not skips:
            self._check_status(trace.facts.exit_status)
        windows = _windows(trace, plan)
        calls, calls_ns = _cost_of_calls(trace, windows, unseen_ns)
        if not calls and not trace.facts.exit_status and not (len(trace.calls) and windows.length):
            raise StreamscopeError(
                f"{self._command[0]}: a timed run did not reach the syncs or the ranges of the recorded one; "
                "name a line of your own code, in a program that does the same each time"
            )
        return Sample(windows.length, calls, calls_ns, results, trace.facts.warnings)


def _windows(trace: Trace, plan: Plan) -> Intervals:
    if plan.timed == "wall":
        return Intervals(np.array([0]), np.array([trace.facts.wall_ns]))
    return host_windows(trace, plan.within)


def _cost_of_calls(trace: Trace, windows: Intervals, unseen_ns: int) -> tuple[int, int]:
    """How many lie in the windows, and their cost to the thread that bears most, as threads overlap."""
    start, end = times(trace.calls)
    inside = covering(np.zeros_like(windows.start), windows, np.zeros_like(start), start) != NONE
    thread = ints(trace.calls, "thread")[inside]
    costs = sum_by_group(thread, (end - start)[inside] + unseen_ns, len(trace.threads))
    return len(thread), int(costs.max(initial=0))


def _digest(path: Path) -> str | None:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise unreadable(path, error) from None
