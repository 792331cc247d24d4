"""All that was seen of one run, before it becomes a trace."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from streamscope.errors import Notice
from streamscope.recording.sampler import CounterSamples
from streamscope.recording.settings import Bounds
from streamscope.recording.spool.records import Spool
from streamscope.trace.facts import TracerCost
from streamscope.trace.privacy import kept_environment


@dataclass
class Observation:
    """`start` and `end` are on the monotonic clock."""

    command: Sequence[str]
    light: bool
    start: int
    end: int
    epoch_ns: int  # the time of day at `start`
    exit_status: int | None
    spools: Sequence[Spool]
    samples: CounterSamples
    bounds: Bounds = field(default_factory=Bounds)
    environment: dict[str, str] = field(default_factory=kept_environment)
    tracer_cost: TracerCost | None = None
    timed_window: bool = False
    interrupted: bool = False
    warnings: tuple[Notice, ...] = ()
