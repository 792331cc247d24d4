"""record(): recording a block of the running program, as in a notebook."""

import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from streamscope.errors import Notice, StreamscopeError
from streamscope.outputs import TRACE, Output
from streamscope.recording import stages
from streamscope.recording.library import COLLECTOR_VARIABLE, load_collector
from streamscope.recording.observer import observing, why_nothing_was_seen
from streamscope.recording.settings import Settings
from streamscope.recording.spool.assembly import assemble
from streamscope.recording.spool.symbols import Symboliser
from streamscope.trace.model import Recording
from streamscope.trace.storage import write_runs

_NVTX_USERS = ("torch", "cupy", "nvtx")


@contextmanager
def record(
    output: str | os.PathLike[str] | None = None,
    *,
    light: bool = False,
    launch_stacks: bool = False,
    samples: bool = True,
    detach: bool = False,
    force: bool = False,
) -> Iterator[Recording]:
    """Records the block, and saves it as `output` if that is given.

    The recording is empty until the block ends, which waits for the GPU's outstanding work. If the
    block raises an exception, what it did until then is kept, marked incomplete.
    """
    file = None if output is None else Output.checked(Path(output), overwrite=force, kind=TRACE)
    recording = Recording((), "recording" if output is None else os.fspath(output))
    nvtx_users = [name for name in _NVTX_USERS if name in sys.modules]
    failure: BaseException | None = None
    command = [Path(sys.executable).name, *sys.argv[:1]]
    settings = Settings(light, launch_stacks, samples=samples, stays_attached=not detach)
    with observing(command, settings) as watch, _attached(watch.variables) as started:
        try:
            if started:
                yield recording
        except BaseException as error:
            failure = error
    if why_empty := why_nothing_was_seen(watch.seen):
        raise failure or StreamscopeError(why_empty).at("nothing was recorded")
    trace = assemble(watch.seen, Symboliser())
    if failure:
        trace = trace.with_warning(Notice(f"the block ended with {type(failure).__name__}"), complete=False)
    if nvtx_users:
        trace = trace.with_warning(
            Notice(
                f"if {' or '.join(nvtx_users)} used NVTX before the first record(), its ranges are missing",
                "streamscope.stage() is always seen",
            )
        )
    recording.runs = (trace,)
    if file:
        file.save_somewhere(partial(write_runs, recording.runs))
        for note in file.notes:
            warnings.warn(note, stacklevel=3)
    if failure:
        raise failure


@contextmanager
def _attached(variables: dict[str, str]) -> Iterator[bool]:
    """Child processes inherit the variables, and so are recorded too."""
    collector = load_collector(variables[COLLECTOR_VARIABLE])
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        started = bool(collector.streamscope_start())
        stages.follow_environment()
        yield started
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value
        stages.follow_environment()
        collector.streamscope_stop()
