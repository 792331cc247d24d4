"""The compiled loops. Importing this module imports numba, so the others do that only when they run."""

from collections.abc import Callable
from typing import TypeVar, cast

import numba
import numpy as np

from streamscope.analysis.replay.graph import DROPPED, Rows
from streamscope.trace.tables import NONE, Floats, Ints

_Function = TypeVar("_Function", bound=Callable[..., object])
# The states of an operation whose dependencies are met.
_OUT_OF_TURN, _WAITING, _ADMITTED, _HOLDING, _RUNNING = range(5)
_NOBODY = -2  # has the GPU, since the last turn ran out. Before the first, NONE has it.


def compiled(function: _Function) -> _Function:
    try:
        return cast(_Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))
    except RuntimeError:  # neither the package nor the user's cache directory is writable
        return cast(_Function, numba.njit(nogil=True, error_model="numpy")(function))


@compiled
def link_edges(source: Rows, first_edge: Rows, next_edge: Rows) -> None:
    for edge in range(len(source)):
        next_edge[edge] = first_edge[source[edge]]
        first_edge[source[edge]] = edge


@compiled
def walk_back(decided_by: Ints, point: int, path: Ints) -> int:
    length = 0
    while point != NONE:
        path[length] = point
        point = decided_by[point]
        length += 1
    return length


@compiled
def simulate(  # noqa: C901 - one loop: split up, it compiles and runs more slowly
    links: tuple[Rows, Rows, Rows],
    latency: Ints,
    work: tuple[Rows, Floats, Floats, Floats, Floats],
    slicing: tuple[Rows, Rows, Floats, Floats, Floats],
    result: tuple[Ints, Rows, Rows],
    scratch: tuple[Rows, Rows, Rows, Rows, Floats, Floats, Rows],
) -> int:
    """Fires every point after its edges, and returns how many fired.

    Points 2k + 1 and 2k + 2 are the start and end of operation k. It waits, first come first served,
    while another holds its unit's gate, and then shares the unit with whatever else runs there.
    Each unit has a clock of progress, which slows down once the demands on it pass 1.

    Before all that, an operation with a process waits for that process's turn on its GPU.
    """
    first_edge, next_edge, target = links
    unit, amount, demand, hold, delay = work
    time, deciding_edge, held_by = result
    pending, stack, active, state, due, units, holder = scratch
    progress, load, updated, opened = units[0], units[1], units[2], units[3]
    process, gpu, change, linger, longest_turn = slicing
    has_gpu, under_way = np.full(len(change), NONE), np.zeros(len(change), np.int64)
    turn_began, idle_since = np.zeros(len(change)), np.zeros(len(change))
    stacked = actives = fired = 0
    for edge in range(len(target)):
        pending[target[edge]] += latency[edge] != DROPPED
    for point in range(len(time)):
        if pending[point] == 0:
            stack[stacked] = point
            stacked += 1
    while True:
        while stacked:
            stacked -= 1
            point = stack[stacked]
            fired += 1
            edge = first_edge[point]
            while edge != NONE:
                if latency[edge] == DROPPED:
                    edge = next_edge[edge]
                    continue
                after = target[edge]
                if time[point] + latency[edge] >= time[after]:
                    time[after] = time[point] + latency[edge]
                    deciding_edge[after] = edge
                pending[after] -= 1
                if pending[after] == 0 and after <= 2 * len(unit):
                    active[actives], state[actives], due[actives] = after >> 1, _WAITING, time[after]
                    if len(process) and process[after >> 1] != NONE:
                        state[actives] = _OUT_OF_TURN
                    actives += 1
                elif pending[after] == 0:
                    stack[stacked] = after
                    stacked += 1
                edge = next_edge[edge]

        now, slot = np.inf, NONE
        for candidate in range(actives):
            u, when = unit[active[candidate]], due[candidate]
            if state[candidate] >= _HOLDING:
                when = updated[u] + (when - progress[u]) * (load[u] if load[u] > 1 else 1.0)
            elif state[candidate] == _WAITING and when < opened[u]:
                when = opened[u]
            elif state[candidate] == _OUT_OF_TURN:
                g = gpu[active[candidate]]
                if has_gpu[g] == process[active[candidate]] or has_gpu[g] == NONE:
                    when = max(when, turn_began[g])
                else:
                    when = np.inf if under_way[g] else max(when, idle_since[g] + linger[g])
            if when < now or (when == now and slot != NONE and due[candidate] < due[slot]):
                now, slot = when, candidate
        if slot == NONE:
            return fired

        op = active[slot]
        u = unit[op]
        if state[slot] == _OUT_OF_TURN:
            g = gpu[op]
            if has_gpu[g] == NONE:
                has_gpu[g], turn_began[g] = process[op], now
            if has_gpu[g] != process[op]:
                has_gpu[g] = process[op]
                turn_began[g] = idle_since[g] = max(now, max(due[slot], idle_since[g]) + change[g])
                continue
            if now > turn_began[g] + longest_turn[g]:
                for other in range(actives):
                    rival = gpu[active[other]] == g and process[active[other]] != process[op]
                    if rival and state[other] == _OUT_OF_TURN and due[other] <= now:
                        has_gpu[g] = _NOBODY
            if has_gpu[g] == process[op]:
                state[slot] = _WAITING
                under_way[g] += 1
            due[slot] = now
            continue
        if state[slot] == _WAITING:
            if due[slot] < opened[u]:
                held_by[op] = holder[u]
                now += delay[op]
            if hold[op] > 0:
                holder[u], opened[u] = op, np.inf
            state[slot], due[slot] = _ADMITTED, now
            continue
        progress[u] += (now - updated[u]) / (load[u] if load[u] > 1 else 1.0)
        updated[u] = now
        if state[slot] == _ADMITTED:
            load[u] += demand[op]
            state[slot] = _HOLDING if hold[op] > 0 else _RUNNING
            due[slot] = progress[u] + (hold[op] if hold[op] > 0 else amount[op])
            point = 2 * op + 1
        elif state[slot] == _HOLDING:
            opened[u] = now
            state[slot], due[slot] = _RUNNING, progress[u] + amount[op] - hold[op]
            continue
        else:
            load[u] -= demand[op]
            if len(process) and process[op] != NONE:
                under_way[gpu[op]] -= 1
                idle_since[gpu[op]] = now
            actives -= 1
            active[slot], state[slot], due[slot] = active[actives], state[actives], due[actives]
            point = 2 * op + 2
        time[point] = now + 0.5
        stack[0], stacked = point, 1
