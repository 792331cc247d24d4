"""Time in NCCL and RCCL kernels, and how much of it compute kernels hide."""

import re

from streamscope.analysis.columns import (
    computes,
    device_of_work,
    matching,
    times,
)
from streamscope.trace.intervals import Flags, covered_by_group
from streamscope.trace.model import Trace

FIGURES = ("communication_kernels", "compute_ns", "communication_ns", "communication_overlap_ns")
_COMMUNICATES = re.compile(r"(void )?(\(anonymous namespace\)::|_Z\d+)?(nccl|rccl|msccl)", re.IGNORECASE)


def communication(trace: Trace) -> dict[str, int | None]:
    """Each time is a union on each device, summed over devices."""
    if trace.facts.mode != "full":
        return dict.fromkeys(FIGURES)
    kernels, device = computes(trace), device_of_work(trace)
    communicates = kernels & matching(trace.work, "name", _COMMUNICATES.match)

    def covered(rows: Flags) -> int:
        return int(covered_by_group(device[rows], times(trace.work).at(rows), len(trace.facts.devices)).sum())

    compute_ns, communication_ns = covered(kernels & ~communicates), covered(communicates)
    overlap_ns = compute_ns + communication_ns - covered(kernels) if communication_ns else 0
    figures = (int(communicates.sum()), compute_ns, communication_ns, overlap_ns)
    return dict(zip(FIGURES, figures, strict=True))
