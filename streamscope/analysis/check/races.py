"""Words for two conflicting accesses: as a race, and as what a sync protects."""

from collections.abc import Callable

from streamscope.analysis.check.safety import Allocation, Hazard, RacingAccess
from streamscope.trace.buffer_log import Access, Conflict
from streamscope.trace.sites import Frame

Label = Callable[[Frame | None], str]

_VERBS = {"read": "reads", "write": "writes", "atomic": "updates atomically"}
_POOL_VERBS = {"cudaMallocAsync": "allocates", "cudaFreeAsync": "frees"}
_LONGEST_NAME = 60


def race(conflict: Conflict, label: Label) -> Hazard:
    first, second = conflict.first, conflict.second
    size = conflict.allocation_bytes
    allocated_at = conflict.allocation_site and label(conflict.allocation_site)
    return Hazard(
        kind="race",
        severity="error",
        count=conflict.count,
        copy_site=label(first.site),
        access_site=label(second.site),
        bytes=conflict.bytes,
        streams=tuple(one.stream for one in (first, second) if one.stream is not None),
        memory=conflict.memory,
        problem=f"{_doing(second, label)} what {_doing(first, label)}, and nothing orders the two",
        remedy=_remedy(conflict, label),
        accesses=tuple(
            RacingAccess(label(one.site), one.name or None, one.stream, one.mode) for one in (first, second)
        ),
        allocation=Allocation(allocated_at, size, conflict.offset) if size else None,
    )


def why_needed(conflict: Conflict, label: Label) -> str:
    """Follows the word "it", which stands for a sync."""
    first, second = conflict.first, conflict.second
    if conflict.memory == "event":
        return f"ends the event whose timer is read at {label(second.site)}"
    if conflict.certain:
        job = (
            f"protects {conflict.memory} memory" if second.stream is None else "orders work on another stream"
        )
        return f"{job}: {_doing(second, label)} what {_doing(first, label)}"
    earlier = f"{_actor(first)} at {label(first.site)}"
    if second.stream is not None:
        return f"may order work on another stream: {_actor(second)} at {label(second.site)} after {earlier}"
    if second.name:
        return f"may protect what {earlier} uses and {second.name} releases, at {label(second.site)}"
    memory = "ordinary host" if conflict.memory == "pageable" else conflict.memory
    return f"may protect {memory} memory that {earlier} uses, whose use by the host cannot all be seen"


def _remedy(conflict: Conflict, label: Label) -> str:
    first, second = conflict.first, conflict.second
    if second.stream is None:
        return f"First wait for stream {first.stream}, or for an event recorded after {label(first.site)}."
    if first.stream == second.stream:
        return "Add an edge between the two nodes of the graph: in a capture, wait for an event."
    reuse = " If a pool handed out the memory again, tell it of the first stream, as record_stream does."
    return (
        f"Record an event on stream {first.stream} after {label(first.site)}, "
        f"and have stream {second.stream} wait for it before {label(second.site)}."
    ) + (reuse if second.mode == "write" else "")


def _actor(access: Access) -> str:
    if access.name in ("copy", "memset"):
        return f"the {access.name}"
    name = access.name.removeprefix("void ").replace("(anonymous namespace)::", "").partition("(")[0]
    return (name if len(name) <= _LONGEST_NAME else name.partition("<")[0][:_LONGEST_NAME]) or "the host"


def _doing(access: Access, label: Label) -> str:
    return f"{_actor(access)} at {label(access.site)} {_POOL_VERBS.get(access.name, _VERBS[access.mode])}"
