"""One pass of the simulator over a graph."""

from typing import NamedTuple

import numpy as np

from streamscope.analysis.replay.graph import Edges, Graph, Points, Rows
from streamscope.errors import StreamscopeError
from streamscope.trace.tables import NONE, Floats, Ints


class Load(NamedTuple):
    """What each GPU operation asks of the hardware. Times are nanoseconds with the unit to itself."""

    unit: Rows  # a device's SMs, or one of its copy engines
    amount: Floats
    demand: Floats  # its share of the unit, from 0 to 1
    hold: Floats  # how much of the amount passes before anything else can start on the unit
    delay: Floats  # from the opening of the gate to its start, if it was held back


class Slicing(NamedTuple):
    """How processes take turns. The first two are for each operation, and the rest for each GPU."""

    process: Rows  # whose turn it needs, or NONE
    gpu: Rows
    change_ns: Floats
    linger_ns: Floats  # how long an idle GPU stays with its process while another waits
    longest_turn_ns: Floats  # after which no more work starts while another process waits


NO_SLICING = Slicing(*np.empty((2, 0), np.int32), *np.empty((3, 0)))


class Schedule(NamedTuple):
    time: Ints  # of each point
    deciding_edge: Rows  # of each point
    held_by: Rows  # for each operation, the one that kept it from starting, or NONE


def linked(points: Points, edges: Edges, recorded: Ints, unseen: Ints) -> Graph:
    from streamscope.analysis.replay.simulator import link_edges

    first_edge, next_edge = np.full(len(recorded), NONE, np.int32), np.empty_like(edges.source)
    link_edges(edges.source, first_edge, next_edge)
    return Graph(points, edges, recorded, unseen, first_edge, next_edge)


def schedule(
    graph: Graph, latency: Ints, load: Load, earliest: Ints | None = None, slicing: Slicing = NO_SLICING
) -> Schedule:
    from streamscope.analysis.replay.simulator import simulate

    points, ops, units = len(graph.recorded), len(load.unit), int(load.unit.max(initial=0)) + 1
    time = np.zeros(points, np.int64) if earliest is None else earliest.copy()
    result = Schedule(time, np.full(points, NONE, np.int32), np.full(ops, NONE, np.int32))
    pending = np.zeros(points, np.int32)
    pending[2 : 2 * ops + 1 : 2] = 1  # only the hardware ends an operation
    stack, active, state, holder = (np.empty(size, np.int32) for size in (points, ops, ops, units))
    scratch = (pending, stack, active, state, np.empty(ops), np.zeros((4, units)), holder)
    links = (graph.first_edge, graph.next_edge, graph.edges.target)
    if simulate(links, latency, (*load,), (*slicing,), (*result,), scratch) != points:
        raise StreamscopeError("the order of its calls contradicts itself, so it cannot be replayed")
    return result


def with_join_times(points: Points, edges: Edges, recorded: Ints) -> Ints:
    """No trace tells when an event fired: a join is taken to fire with the last point before it."""
    into_joins = np.flatnonzero(edges.target >= points.first_join)
    if not len(into_joins):
        return recorded
    graph = linked(points, edges.at(into_joins), recorded, np.zeros_like(recorded))
    idle = Load(np.empty(0, np.int32), *np.empty((4, 0)))
    return schedule(graph, np.zeros(len(into_joins), np.int64), idle, recorded).time
