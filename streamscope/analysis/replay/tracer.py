"""Where in a run the tracer spent its time."""

import numpy as np

from streamscope.analysis.replay.graph import Cause, Graph
from streamscope.analysis.replay.program import Program
from streamscope.trace.arrays import ints
from streamscope.trace.cuda_api import QUERY_ROLES, SYNC_ROLES
from streamscope.trace.facts import TracerCost
from streamscope.trace.tables import NONE, Ints, take

_HOST_SPEEDS = (0.5, 2)  # a launch that is slower than this is waiting for something
_MOST_OF_A_CALL = 0.5  # the rest of the cost lies around the part that is timed, or in the caches


def tracer_time(graph: Graph, program: Program, latency: Ints) -> tuple[Ints, Ints]:
    """Edges, and the tracer's time in each. Without a measured cost, that is the stack walks alone."""
    edges, points = graph.edges, graph.points
    own = np.flatnonzero(edges.cause == Cause.CALL)  # in the order of the calls
    walks = ints(program.trace.calls, "tracer_ns").clip(min=0)
    if (cost := program.trace.facts.tracer_cost) is None:
        return own, walks
    length = (latency[own] - walks).clip(min=0)
    each, nodes = _costs(program, cost, walks)
    inside = np.minimum(each, _MOST_OF_A_CALL * length).astype(np.int64)
    inside, outside = inside + walks + np.minimum(nodes, length - 2 * inside), each - inside

    gaps = np.flatnonzero(edges.cause == Cause.HOST)
    before_gap = points.call_of(edges.source[gaps].astype(np.int64))
    gaps, before_gap = gaps[before_gap != NONE], before_gap[before_gap != NONE]
    # Work that starts while its call is under way follows the call's start.
    early = np.flatnonzero(edges.cause == Cause.LAUNCH)
    early = early[edges.source[early] == points.call_start(edges.owner[early].astype(np.int64))]
    early = early[edges.owner[early] != NONE]
    queued = np.flatnonzero(edges.cause == Cause.STREAM)
    work = points.work_of(edges.target[queued].astype(np.int64))
    queued = queued[take(~program.having("graph_launch"), take(program.launch, work)) == 1]
    times = [inside, outside[before_gap], inside[edges.owner[early]], np.full(len(queued), cost.gpu_ns)]
    return np.concatenate([own, gaps, early, queued]), np.concatenate(times)


def _costs(program: Program, cost: TracerCost, walks: Ints) -> tuple[Ints, Ints]:
    """For each call, and for the nodes that it launches. A host's speed drifts, and its launches show how."""
    launches, graphs = program.having("launch"), program.having("graph_launch")
    lasted = (program.calls.end - program.calls.start - walks)[launches]
    slowness = np.median(lasted) / max(cost.launch_lasted_ns, 1) if len(lasted) else 1
    orders = program.having(*SYNC_ROLES, *QUERY_ROLES, "event_record", "stream_wait")
    each = np.select(
        [launches | graphs, program.work_count > 0, orders],
        [cost.launch_ns, cost.copy_ns, cost.order_ns],
        cost.other_ns,
    )
    # The trial program calls the driver. A runtime call is told to the tracer too, around the driver's.
    in_runtime = np.array([name.startswith("cuda") for name in program.names])[program.name]
    each = each + cost.other_ns * in_runtime
    scaled = np.clip(slowness, *_HOST_SPEEDS) * np.array(
        [each, graphs * program.work_count * cost.graph_node_ns]
    )
    return scaled[0].astype(np.int64), scaled[1].astype(np.int64)
