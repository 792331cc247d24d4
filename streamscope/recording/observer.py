"""What recording a command and recording this process share: a spool folder, a sampler and a clock."""

import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from streamscope.errors import StreamscopeError
from streamscope.recording.assembly import Observation
from streamscope.recording.losses import cupti_failures
from streamscope.recording.sampler import Sampler
from streamscope.recording.settings import Settings
from streamscope.recording.spool import read_spools


@dataclass
class Watch:
    variables: dict[str, str]  # to add to the program's environment
    exit_status: int | None = None
    seen: Observation | None = None  # once the block has ended


@contextmanager
def observing(command: Sequence[str], settings: Settings) -> Iterator[Watch]:
    try:
        folder = tempfile.TemporaryDirectory(prefix="streamscope-", ignore_cleanup_errors=True)
    except OSError as error:
        raise StreamscopeError(f"no spool folder can be made ({error}); point TMPDIR elsewhere") from None
    with folder:
        watch = Watch(settings.variables(Path(folder.name).absolute()))
        with Sampler() as samples:
            epoch_ns, start = time.time_ns(), time.monotonic_ns()
            yield watch
            end = time.monotonic_ns()
        spools = read_spools(Path(folder.name))
    watch.seen = Observation(
        command, settings.light, start, end, epoch_ns, watch.exit_status, spools, samples
    )


def why_nothing_was_seen(seen: Observation) -> str | None:
    """None if the run is worth keeping."""
    if any(len(spool.calls) or len(spool.work) for spool in seen.spools):
        return None
    if failures := [failure for spool in seen.spools for failure in cupti_failures(spool)]:
        return failures[0]
    if any(len(spool.range_begins) for spool in seen.spools) or (seen.light and seen.samples.rows):
        return None
    if seen.exit_status:
        return (
            f"it failed with status {seen.exit_status} before anything was seen; make it run on its own first"
        )
    if seen.light:
        return "it marked no stage or NVTX range, and there are no GPU counters; mark some, or drop --light"
    return (
        "no CUDA call was seen; check that it uses the GPU, and that nothing in between (sudo, env -i, "
        "ssh, a container) clears its environment"
    )
