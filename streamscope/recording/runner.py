"""Records a command, once or several times."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from streamscope.recording.assembly import assemble
from streamscope.recording.observer import observing, why_nothing_was_seen
from streamscope.recording.process import SIGNAL_STATUS, Launcher
from streamscope.recording.settings import Settings
from streamscope.recording.symbols import Symboliser
from streamscope.trace.model import Trace


@dataclass(frozen=True)
class Run:
    status: int
    trace: Trace | None
    why_empty: str | None = None  # when there is no trace


@dataclass
class Series:
    """`status` is that of the run that ended the series. `notes` say why runs are missing."""

    traces: list[Trace] = field(default_factory=list)
    status: int = 0
    notes: list[str] = field(default_factory=list)


class Recorder:
    def __init__(self, settings: Settings, launcher: Launcher, stdout: int | None = None) -> None:
        self._settings, self._launcher, self._stdout = settings, launcher, stdout
        self._symboliser = Symboliser()

    def run(self, command: Sequence[str]) -> Run:
        with observing(command, self._settings) as watch:
            watch.exit_status = status = self._launcher.run(command, watch.variables, self._stdout)
            interrupted = self._launcher.interrupted_by is not None
        assert watch.seen is not None
        if why_empty := why_nothing_was_seen(watch.seen):
            return Run(status, None, why_empty)
        trace = assemble(watch.seen, self._symboliser)
        # A program that handles the signal exits in good order, yet has not done all its work.
        if interrupted or status > SIGNAL_STATUS:
            trace = trace.with_warning(
                f"the run was interrupted and ended with status {status}", complete=False
            )
        return Run(status, trace)

    def repeat(
        self, command: Sequence[str], runs: int, warmups: int, progress: Callable[[str], None]
    ) -> Series:
        """Stops at the first run that fails, is interrupted or shows nothing."""
        series = Series()
        for number in range(-warmups, runs):
            step = (
                f"run {number + 1} of {runs}"
                if number >= 0
                else f"warm-up {number + warmups + 1} of {warmups}"
            )
            if runs + warmups > 1:
                progress(step)
            run = self.run(command)
            series.status = run.status
            if run.trace is None:
                series.notes.append(f"{command[0]}: {run.why_empty}")
            elif number >= 0:
                series.traces.append(run.trace)
            if run.status or run.trace is None or self._launcher.interrupted_by:
                if number < runs - 1:
                    series.notes.append(f"stopped after {step}, which ended with status {run.status}")
                break
        return series
