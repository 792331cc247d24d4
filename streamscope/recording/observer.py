"""The one way to watch and time a run, of a command or of this process."""

import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from streamscope.errors import Notice, StreamscopeError
from streamscope.recording.journal import Beginning, Ending, Journal
from streamscope.recording.library import FULL_VARIABLE
from streamscope.recording.observation import Observation
from streamscope.recording.process import Launcher
from streamscope.recording.sampler import CounterSamples, Sampler
from streamscope.recording.settings import Settings
from streamscope.recording.spool.losses import cupti_failures, write_failure
from streamscope.recording.spool.reading import read_spools
from streamscope.recording.tracer_cost import tracer_cost
from streamscope.recording.window import WindowProgress
from streamscope.trace.privacy import Masker

_POLL_S = 0.02
_NOTICED_WITHIN_NS = 2 * 10**9  # from a window's opening to our learning of it


@dataclass
class Watch:
    variables: dict[str, str]  # to add to the program's environment
    window: WindowProgress
    journal: Journal
    seen: Observation  # whole once the block has ended
    saved_until: int = 0  # bursts are saved while the program runs
    _dropped_until: int = 0

    def keep(self, samples: CounterSamples) -> None:
        if self._dropped_until < self.saved_until:
            self._dropped_until = self.saved_until
            self.journal.drop_samples(samples, self._dropped_until)
        if self.seen.bounds.in_bursts or self.window.has_opened():
            self.journal.add_samples(samples)
        else:
            oldest = time.monotonic_ns() - _NOTICED_WITHIN_NS
            samples.rows = [row for row in samples.rows if row.time > oldest]


def observe(
    command: Sequence[str],
    settings: Settings,
    launcher: Launcher,
    stdout: IO[bytes] | int | None,
    folder: Path | None = None,
) -> Observation:
    """Returns when the command ends, or when its window is over and it runs on."""
    may_outlast = bool(settings.bounds.duration_ns or settings.bounds.capture)
    with observing(command, settings, folder) as watch:
        launcher.start(command, watch.variables, stdout)
        while may_outlast and launcher.is_running and not watch.window.is_over():
            time.sleep(_POLL_S)
        if not (may_outlast and launcher.is_running):
            watch.seen.exit_status = launcher.wait()
        watch.seen.interrupted = launcher.interrupted_by is not None
    return watch.seen


@contextmanager
def observing(command: Sequence[str], settings: Settings, folder: Path | None = None) -> Iterator[Watch]:
    """Makes `folder` and leaves the run in it, or else uses a temporary one."""
    watch: Watch | None = None
    shown, bounds = list(Masker().learn(command).command(command)), settings.bounds
    sampler = Sampler(lambda samples: watch.keep(samples) if watch else None)
    with _made(folder) as made:
        variables = settings.variables(made)
        traces = settings.injected == "collector" and not settings.light
        cost = tracer_cost(variables[FULL_VARIABLE]) if traces else None
        with timing(command, sampler if settings.sampled else nullcontext(CounterSamples())) as seen:
            seen.light, seen.bounds, seen.tracer_cost = settings.light, bounds, cost
            beginning = Beginning(
                shown, seen.light, seen.start, seen.epoch_ns, bounds, seen.environment, cost
            )
            window = WindowProgress(bounds, made, seen.start)
            watch = Watch(variables | bounds.variables(seen.start), window, Journal(made, beginning), seen)
            yield watch
        watch.journal.end(Ending(seen.end, seen.exit_status, seen.interrupted, seen.samples.warnings))
        seen.spools = read_spools(made)


@contextmanager
def timing(command: Sequence[str], sampler: AbstractContextManager[CounterSamples]) -> Iterator[Observation]:
    """Sees only the clock and the counters, and so needs neither the collector nor room on a disk."""
    with sampler as samples:
        epoch_ns, start = time.time_ns(), time.monotonic_ns()
        seen = Observation(command, True, start, start, epoch_ns, None, [], samples)
        yield seen
        seen.end = time.monotonic_ns()


@contextmanager
def _made(folder: Path | None) -> Iterator[Path]:
    with ExitStack() as stack:
        try:
            if folder is None:
                temporary = tempfile.TemporaryDirectory(prefix="streamscope-", ignore_cleanup_errors=True)
                folder = Path(stack.enter_context(temporary))
            folder.mkdir(mode=0o700, exist_ok=True)
        except OSError as error:
            raise StreamscopeError(
                f"no spool folder can be made ({error})", "point TMPDIR elsewhere"
            ) from None
        yield folder.absolute()


def why_nothing_was_seen(seen: Observation) -> Notice | None:
    """None if the run is worth keeping."""
    if any(len(spool.calls) or len(spool.work) for spool in seen.spools):
        return None
    if failures := [failure for spool in seen.spools for failure in cupti_failures(spool)]:
        return failures[0]
    if any(len(spool.range_begins) for spool in seen.spools) or (seen.light and seen.samples.rows):
        return None
    if unwritten := [spool for spool in seen.spools if spool.write_error]:
        return write_failure(unwritten[0])
    if any(spool.damaged for spool in seen.spools):
        return Notice("its spool is damaged", "record again")
    if seen.bounds:
        return Notice(f"nothing was seen in the window ({seen.bounds})", "move or widen it")
    if seen.exit_status:
        return Notice(
            f"it failed with status {seen.exit_status} before anything was seen",
            "make it run on its own first",
        )
    if seen.light:
        return Notice(
            "it marked no stage or NVTX range, and there are no GPU counters", "mark some, or drop --light"
        )
    return Notice(
        "no CUDA call was seen",
        "check that it uses the GPU, and that nothing in between (sudo, env -i, "
        "ssh, a container) clears its environment",
    )
