"""What is known about a run beside its events. None means unknown."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from streamscope.errors import Notice

Better = Literal["lower", "higher", "neither"]
LaunchStacks = Literal["budgeted", "every"]
_Int64 = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]  # JSON has no such bound, but NumPy has


class Device(Struct, frozen=True, kw_only=True, omit_defaults=True):
    index: _Int64  # as nvidia-smi numbers it, where that is known
    name: str | None = None
    uuid: str | None = None
    compute_capability: str | None = None
    memory_bytes: _Int64 | None = None
    sm_count: _Int64 | None = None
    threads_per_sm: _Int64 | None = None
    blocks_per_sm: _Int64 | None = None
    registers_per_sm: _Int64 | None = None
    shared_bytes_per_sm: _Int64 | None = None
    copy_engines: _Int64 | None = None

    @property
    def label(self) -> str:
        return f"gpu{self.index}"


class Process(Struct, frozen=True, kw_only=True, omit_defaults=True):
    pid: _Int64
    name: str | None = None
    rank: _Int64 | None = None


class OwnMetric(Struct, frozen=True, kw_only=True):
    """A figure that the run reported about itself, such as its throughput."""

    name: str
    value: float
    unit: str
    better: Better


class Burst(Struct, frozen=True, kw_only=True):
    """Where in a long job a run lies: a traced burst, or in light mode the time up to one."""

    job: str  # the same for all that one `record` saved
    number: _Int64  # from 1
    start_ns: _Int64  # since the job's start


_Cost = Annotated[int, Meta(ge=0, le=10**9)]


class TracerCost(Struct, frozen=True, kw_only=True):
    """What tracing added to each call of a trial program on the recording machine, stacks aside."""

    launch_ns: _Cost
    copy_ns: _Cost  # or a memset
    order_ns: _Cost  # a sync, a query, or an event's record or wait
    other_ns: _Cost
    graph_node_ns: _Cost  # for each operation of a graph that is launched
    gpu_ns: _Cost  # on the GPU, between two kernels that are queued in a stream
    launch_lasted_ns: _Cost  # under the tracer, which tells how quick the host was then


class Facts(Struct, frozen=True, kw_only=True, omit_defaults=True):
    source: str = "streamscope"  # the tool that observed the run
    # "full" sees GPU work; "light" sees ranges and counters; "counters" sees counters; "timings" has
    # no timeline. Only under "full" does an empty work table mean that the GPU was idle.
    mode: Literal["full", "light", "counters", "timings"] = "full"
    command: tuple[str, ...] = ()
    exit_status: _Int64 | None = None
    started: str | None = None  # ISO 8601
    wall_ns: _Int64 | None = None
    driver: str | None = None
    cupti: str | None = None
    devices: tuple[Device, ...] = ()
    processes: tuple[Process, ...] = ()
    gpu_shared: bool | None = None  # whether a process outside the run used one of its GPUs
    environment: dict[str, str] = {}
    labels: dict[str, str | _Int64 | float | bool] = {}  # such as rank, sessions, predicted
    metrics: tuple[OwnMetric, ...] = ()
    launch_stacks: LaunchStacks | None = None  # under "budgeted", a launch may lack its site
    tracer_cost: TracerCost | None = None
    burst: Burst | None = None
    timed_window: bool = False  # it ended after a set time, so it holds no set amount of work
    untimed: _Int64 = 0  # GPU records left out for lack of valid times
    complete: bool = True
    warnings: tuple[Notice, ...] = ()
