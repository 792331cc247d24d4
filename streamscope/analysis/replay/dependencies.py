"""Builds the dependency graph of a trace."""

from collections.abc import Iterator

import numpy as np

from streamscope.analysis.replay.graph import ORIGIN, Cause, EdgeList
from streamscope.analysis.replay.legacy import LegacyStream
from streamscope.analysis.replay.pace import add_stretches
from streamscope.analysis.replay.program import Program
from streamscope.analysis.replay.schedule import linked, with_join_times
from streamscope.analysis.replay.slicing import RecordedTurns
from streamscope.analysis.replay.streams import Streams
from streamscope.analysis.replay.threads import add_host_edges, host_steps, polling_loops
from streamscope.analysis.replay.unseen import backlog, hold_streams, unseen_time
from streamscope.analysis.replay.waits import Blockers, Waits
from streamscope.errors import Notice
from streamscope.trace.tables import NONE, Ints
from streamscope.wording import counted, listed


class Dependencies:
    def __init__(self, program: Program, turns: RecordedTurns | None = None) -> None:
        points, collected = program.points, EdgeList(program.points)
        steps, self.polls, polling = polling_loops(program, host_steps(program))
        handoffs = add_host_edges(collected, program, steps)
        blockers = Blockers(program, polling)
        queues = Streams(collected, program, blockers.observers)
        queues.add_launches(blockers.own_work)
        queues.add_stream_order()
        queues.add_barriers()
        guesses = queues.add_event_waits()
        queues.add_waits_around_collectives()
        guesses += Waits(collected, program, queues, blockers).guessed
        if turns:
            add_stretches(collected, program)
        edges = collected.edges()

        recorded = np.zeros(collected.point_count, np.int64)
        recorded[steps.entry], recorded[steps.exit] = steps.start, steps.end
        work = np.arange(points.work)
        recorded[points.work_start(work)], recorded[points.work_end(work)] = program.work
        self.holders, self.holder_calls = queues.done[queues.unrecorded], queues.call[queues.unrecorded]
        recorded = with_join_times(points, edges, recorded)
        recorded, unseen = unseen_time(program, edges, recorded, self.holders, self.holder_calls)
        if turns:
            unseen = turns.explaining(unseen)
        if unseen.any():
            recorded, unseen = hold_streams(program, collected, edges, recorded, unseen)
            collected.add(Cause.BACKLOG, ORIGIN, points.work_start(backlog(program, unseen)))
            edges = collected.edges()
            recorded = with_join_times(points, edges, recorded)
        self.graph = linked(points, edges, recorded, unseen)
        self.waits = blockers.any
        self.legacy = LegacyStream(queues)
        owners = edges.owner[edges.cause == Cause.DEFAULT_STREAM]
        self.barriers = np.zeros(points.calls, dtype=bool)
        self.barriers[owners[owners != NONE]] = True
        self.warnings = list(
            _gaps(program, guesses, int(np.count_nonzero(~handoffs.sure)), self.holder_calls)
        )


def _gaps(program: Program, guessed_waits: int, unsure_handoffs: int, holders: Ints) -> Iterator[Notice]:
    if guessed_waits:
        yield Notice(
            f"the trace does not say what {counted(guessed_waits, 'wait')} waited for",
            "the model takes the latest event or stream, and the range is wider for it",
        )
    if unlinked := int(np.count_nonzero(program.launch == NONE)):
        yield Notice(
            f"the trace lacks the launch of {counted(unlinked, 'GPU operation')}",
            "the model keeps each in its place in its stream",
        )
    if len(holders):
        names = listed(sorted({program.names[name] for name in np.unique(program.name[holders])}), 3)
        yield Notice(
            f"the trace has no times for the work of {counted(len(holders), 'call')} ({names})",
            "the model infers them from what waited",
        )
    if unsure_handoffs:
        yield Notice(
            f"going by timing, the model takes {counted(unsure_handoffs, 'pause')} of a thread for "
            "waiting on another",
            "the high end takes that time for work",
        )
