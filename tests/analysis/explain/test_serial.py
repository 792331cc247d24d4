"""The finding `serial`, on real recordings and on made-up programs whose kernels name their buffers."""

import json
from dataclasses import replace
from pathlib import Path
from random import Random

import numpy as np
import pytest

import streamscope
from streamscope.analysis.check.safety import Safety
from streamscope.analysis.explain.diagnosis import diagnose
from streamscope.analysis.replay.changes.remove import Remove
from streamscope.analysis.replay.changes.spread import MOST_STREAMS, Spread
from streamscope.analysis.replay.model import Model
from streamscope.analysis.replay.request import Request
from streamscope.analysis.selection import Selection
from streamscope.api.check_file import read_check
from streamscope.trace.buffer_log import ListedWork
from streamscope.trace.subset import subset
from tests.analysis.explain.programs import US, Program
from tests.builders import TraceBuilder
from tests.cli.test_explain import RECORDED, invoke

SAMPLES = Path(__file__).parents[3] / "sample_traces"
SERIAL, CHECK = SAMPLES / "tracking-serial.json.gz", SAMPLES / "tracking-serial.check.json"
SIDE_BY_SIDE = RECORDED.parent / "side_by_side"
FILLS_THE_GPU = 3200


class Checked(Program):
    """Also lists its work as `check` would. A kernel writes its buffers, or with None any at all."""

    def __init__(self):
        super().__init__()
        self.pieces = []

    def kernel(self, name, buffers, us=200, stream=1, **more):
        self.launch(us, stream, name, **more)
        self.pieces.append((name, stream, buffers))

    def chains(self, prefix="", **more):
        for chain in range(4):
            for name in ("count", "fill"):
                self.kernel(prefix + name, {chain}, **more)

    def listed(self, reach=128, most=None):
        pieces = self.pieces[:most]
        names = sorted({name for name, _, _ in pieces})

        def needs(place, buffers):
            backs = range(1, min(place, reach) + 1)
            return buffers and tuple(back for back in backs if buffers & (pieces[place - back][2] or set()))

        return ListedWork(
            names=tuple(names),
            kinds=("kernel",) * len(names),
            name=tuple(names.index(name) for name, _, _ in pieces),
            stream=tuple(stream + 20 for _, stream, _ in pieces),
            needs=tuple(needs(place, buffers) for place, (_, _, buffers) in enumerate(pieces)),
            reach=reach,
            whole=most is None,
        )


def loop(step, steps=12, stream=1):
    program = Checked()
    for _ in range(steps):
        step(program)
        program.sync(stream)
    return program


def explained(recording, *checked, within=None):
    return diagnose(recording, Selection(within=within), Safety(work=checked))


def shares(found):
    return [one.gain_ns / found.whole_ns for one in found.findings if one.kind == "serial"]


def unmatched(found):
    return [text for text in found.warnings if "side by side" in text]


def time_of(variant, within):
    summary = invoke("summary", SAMPLES / f"tracking-{variant}.json.gz", "--within", within, "--json")
    return json.loads(summary)["total_ns"]


def test_the_serial_track_finder_is_told_of_cell_finding_and_of_what_streams_really_gain():
    found = json.loads(invoke("explain", SERIAL, "--safety", CHECK, "--json"))
    first = found["findings"][0]
    assert (first["kind"], first["stage"], first["range"]) == ("serial", "cell_finding", "cell_finding")
    old, new = time_of("serial", "cell_finding"), time_of("streams", "cell_finding")
    assert first["gain_ns"] / old == pytest.approx(1 - new / old, abs=0.1)
    assert first["gain_low_ns"] <= old - new <= first["gain_high_ns"]
    assert "fill_cells" in first["evidence"]
    assert "cupy.cuda.Stream" in first["advice"]
    assert (
        found["best_ns"] <= found["replayed_ns"] - found["together"]["gain_ns"] < time_of("streams", "steady")
    )
    assert found["together"]["whatif"] is None
    assert not found["warnings"]


def test_a_window_from_the_middle_of_a_step_is_matched():
    recording = streamscope.load(SERIAL)
    trace = recording.runs[0]
    since = trace.work["end"].sort_values().iloc[157]
    calls = (trace.calls["start"] > since).to_numpy()
    window = subset(
        trace, calls=calls, work=calls[trace.work["call"]], ranges=(trace.ranges["start"] > since).to_numpy()
    )
    found = explained(replace(recording, runs=(window,)), *read_check(CHECK).work, within="cell_finding")
    assert shares(found) == [pytest.approx(0.36, abs=0.1)]
    assert not unmatched(found)


@pytest.mark.parametrize("case", ["half_full-0", "half_full-1", "saturated-0", "saturated-1"])
def test_recorded_kernels_put_on_one_stream_and_spread_again_take_what_they_did_on_their_own_streams(case):
    manifest = json.loads((RECORDED / "manifest.json").read_text())
    (after_ns,) = [one["after_ns"] for one in manifest if one["file"].startswith(case)]
    trace = streamscope.load(RECORDED / f"{case}-before.json.gz").runs[0]
    work, program = trace.work.sort_values("start"), Checked()
    program.pieces = [(name, 1, {stream}) for name, stream in zip(work["name"], work["stream"], strict=True)]
    only = np.full(len(work), work["stream"].iloc[-1])
    calls = trace.calls.assign(stream=np.minimum(trace.calls["stream"], 0) | only[0])
    model = Model(replace(trace, work=trace.work.assign(stream=only), calls=calls), "measured")
    request = Request((Remove(("cudaDeviceSynchronize",)), Spread(checked=(program.listed(),))))
    assert model.replay(request.resolve(model)[0]).time_ns == pytest.approx(after_ns, rel=0.1)


@pytest.mark.parametrize("case", ["quarter", "half", "full", "brief", "chunks", "diamonds", "memory"])
def test_a_real_program_gains_what_is_predicted_or_more_where_the_match_is_unclear(case):
    recording = streamscope.load(SIDE_BY_SIDE / "trace.json.gz")
    found = explained(recording, *read_check(SIDE_BY_SIDE / "check.json").work, within=f"{case} serial")
    real = 1 - Model(recording.runs[0], f"{case} streams").baseline.time_ns / found.whole_ns
    if case in ("full", "brief"):
        assert real < 0.05
        assert not shares(found)
        assert not [text for text in found.remarks if "streams" in text]
    elif unmatched(found):
        assert 0.3 < shares(found)[0] < real
        assert ("burn and copies" in found.findings[0].evidence) == (case == "chunks")
    else:
        assert shares(found) == [pytest.approx(real, abs=0.05)]


def test_kernels_that_fit_side_by_side_but_may_keep_the_gpu_busy_get_a_remark_without_a_finding():
    program = loop(lambda program: program.chains(blocks=FILLS_THE_GPU * 9 // 16))
    found = explained(program.made.recording(), program.listed())
    assert not shares(found)
    assert any("streams may gain up to 43%" in text for text in found.remarks), found.remarks


def test_one_name_for_all_is_told_apart_by_place_as_far_as_check_ran():
    def pairs(program):
        for chain in (0, 0, 1, 1, 2, 2, 3, 3):
            program.kernel("fit", {chain})

    program = loop(pairs, 30)
    found = explained(program.made.recording(), program.listed())
    assert shares(found) == [pytest.approx(0.72, abs=0.03)]
    assert not unmatched(found)
    found = explained(program.made.recording(), loop(pairs, 10).listed())
    assert shares(found)[0] < 0.4
    assert unmatched(found)


def test_four_chains_take_the_time_of_one():
    program = loop(Checked.chains)
    found = explained(program.made.recording(), program.listed())
    assert shares(found) == [pytest.approx(0.72, abs=0.03)]
    assert not shares(explained(program.made.recording()))


def one_chain(program):
    for name in "abcdefgh":
        program.kernel(name, {0})


def slow_host(program):
    for chain in range(8):
        program.think(250)
        program.kernel("fit", {chain})


def unseen_accesses(program):
    for chain in range(4):
        program.kernel("fit", {chain})
        program.kernel("opaque", None)


def already_waited_for(program):
    for chain in range(8):
        program.kernel("fit", {chain})
        program.sync()


@pytest.mark.parametrize(
    "step",
    [
        one_chain,
        slow_host,
        unseen_accesses,
        already_waited_for,
        lambda program: program.chains(us=1),
        lambda program: program.chains(us=15, blocks=FILLS_THE_GPU),
    ],
)
def test_no_finding_where_streams_would_not_help(step):
    program = loop(step, 40)
    found = explained(program.made.recording(), program.listed())
    assert not shares(found)
    assert not unmatched(found)


def test_only_the_work_that_check_ran_is_spread_and_the_rest_is_told():
    def both(program):
        for prefix in ("", "other "):
            for _ in range(4):
                program.chains(prefix)
                program.sync()

    recording = loop(both, 6).made.recording()
    found = explained(recording, loop(Checked.chains).listed())
    (share,) = shares(found)
    assert 0.25 < share <= 0.36
    assert "different work" in unmatched(found)[0]
    found = explained(recording, loop(one_chain).listed())
    assert not shares(found)
    assert unmatched(found)


def test_a_list_that_ends_early_stands_for_the_later_steps():
    program = loop(Checked.chains, 30)
    found = explained(program.made.recording(), program.listed(most=45))
    assert shares(found) == [pytest.approx(0.72, abs=0.03)]
    assert not unmatched(found)


def test_work_is_independent_only_if_it_is_so_in_every_process_that_launched_the_same():
    def dependent(program):
        for name in ("count", "fill") * 4:
            program.kernel(name, {0})

    program = loop(Checked.chains)
    assert not shares(explained(program.made.recording(), program.listed(), loop(dependent).listed()))


def test_streams_may_interleave_otherwise_under_check():
    def two_streams(program, order):
        for stream, prefix in order:
            program.chains(prefix, stream=stream, tid=stream)
        program.sync(2)

    order = [(1, "left "), (2, "right ")]
    checked = loop(lambda program: two_streams(program, order[::-1]))
    checked.pieces = [(name, stream, {(stream, *buffers)}) for name, stream, buffers in checked.pieces]
    found = explained(loop(lambda program: two_streams(program, order)).made.recording(), checked.listed())
    assert shares(found)[0] > 0.6
    assert not unmatched(found)


def test_processes_that_take_turns_are_told_of_it_too():
    built, program, shape = TraceBuilder(), loop(Checked.chains), {"grid_x": 1, "block_x": 32}
    for turn in range(40):
        process, begins = turn % 2, (turn + 2) * 1750 * US
        for place, (name, _, _) in enumerate(program.pieces[:8]):
            start, launched = begins + place * 201 * US, begins - (1800 - 5 * place) * US
            built.launch(name, launched, start, start + 200 * US, process=process, **shape)
        built.call("cudaStreamSynchronize", launched + US, start + 204 * US, process=process, stream=7)
    found = explained(built.recording(), program.listed())
    assert found.sharing
    assert shares(found)[0] > 0.5


def test_the_nodes_of_a_graph_stay_as_they_are():
    program = Checked()
    for _ in range(12):
        start, call = program.now + 5000, program.call("cudaGraphLaunch", stream=1)
        for node in range(8):
            program.made.work(f"node{node}", start, start + 99_000, 1, call=call, grid_x=1, block_x=32)
            program.pieces.append((f"node{7 - node}", 1, {node}))
            start = program.free_at[1] = start + 100_000
        program.kernel("after", {9})
        program.sync()
    found = explained(program.made.recording(), program.listed())
    assert not shares(found)
    assert not unmatched(found)


@pytest.mark.parametrize("seed", range(20))
def test_spreading_keeps_every_conflict_event_and_sync_in_order(seed):
    random, program, fences = Random(seed), Checked(), []
    for _ in range(80):
        stream, draw = random.choice([1, 1, 1, 2]), random.random()
        if draw < 0.05:
            program.sync(stream)
            fences.append((len(program.pieces), stream, None))
        elif draw < 0.1:
            record = program.call("cudaEventRecord", stream=stream)
            program.call("cudaStreamWaitEvent", stream=3 - stream, refers_to=record)
            program.free_at[3 - stream] = max(program.free_at.values(), default=0)
            fences.append((len(program.pieces), stream, 3 - stream))
        else:
            buffers = {(stream, random.randrange(20)) for _ in range(random.randint(1, 2))}
            program.kernel(
                random.choice("ab"), None if draw > 0.97 else buffers, random.randint(20, 300), stream
            )
    model, pieces = Model(program.made.build()), program.pieces
    spread = Spread(checked=(program.listed(reach=random.choice([5, 128])),))
    replay = model.replay(Request((spread,)).resolve(model)[0])
    start, end = replay.work
    assert replay.time_ns < model.baseline.time_ns
    for later, (_, stream, buffers) in enumerate(pieces):
        running = 1
        for earlier, (_, other, others) in enumerate(pieces[:later]):
            conflict = stream == other and (buffers is None or others is None or buffers & others)
            fenced = any(
                earlier < at <= later and of == other and to in (None, stream) for at, of, to in fences
            )
            assert end[earlier] <= start[later] or not (conflict or fenced), (earlier, later)
            running += stream == other and start[earlier] <= start[later] < end[earlier]
        assert running <= MOST_STREAMS
