import pytest

import streamscope
from streamscope.errors import Notice, StreamscopeError
from streamscope.trace.model import Recording
from streamscope.trace.storage import write_runs
from tests.builders import TraceBuilder
from tests.commands import run

MS = 10**6


def looping(steps, step_ms, epochs=0, **facts):
    def one(jitter):
        built, length = TraceBuilder(), step_ms * MS + jitter
        for start in range(0, steps * length, length):
            built.launch("fit", start + 10, start + 100, start + length - 100)
            built.range("step", start + 5, start + length - 5)
        for epoch in range(epochs):
            built.range("epoch", *(number * steps // epochs * length for number in (epoch, epoch + 1)))
        return built.build(**facts)

    return Recording(tuple(map(one, range(5))), f"{step_ms} ms")


def total(old, new, **options):
    return streamscope.compare(old, new, **options).to_json()["candidates"][0]["total"]


@pytest.mark.parametrize("within", [None, "step"])
def test_windows_of_one_length_are_compared_by_their_steps(within):
    found = total(looping(40, 5, timed_window=True), looping(20, 10, timed_window=True), within=within)
    assert (found["verdict"], found["percent"]) == ("worse", pytest.approx(100, abs=1))


def test_windows_without_steps_get_no_verdict():
    found = total(looping(1, 200, timed_window=True), looping(1, 150, timed_window=True))
    assert (found["verdict"], found["better"]) == ("unsure", "neither")


@pytest.mark.parametrize(
    ("options", "timed"),
    [("--delay 9 --duration 1", True), ("--duration 1 --capture a", True), ("--delay 9", False)],
)
def test_a_window_of_version_1_is_known_by_its_warning(tmp_path, options, timed):
    path = tmp_path / "old.json"
    write_runs(looping(1, 5, warnings=(Notice(f"only a window was recorded ({options}), …"),)).runs, path)
    path.write_text(path.read_text().replace('"version":2', '"version":1'))
    assert streamscope.load(path).runs[0].facts.timed_window == timed


def test_steps_of_different_loops_are_not_compared():
    with pytest.raises(StreamscopeError, match="different loops"):
        total(looping(40, 10, epochs=5), looping(40, 15), within="steady")


@pytest.mark.parametrize(("steps", "options"), [(1, []), (20, ["--stage", "f=fit", "--within", "f"])])
def test_the_gate_does_not_pass_windows_whose_work_it_cannot_count(tmp_path, steps, options):
    for name, length in (("old", 10), ("new", 9)):
        write_runs(looping(steps, length, timed_window=True).runs, tmp_path / name)
    done = run("compare", "old", "new", "--fail-if-worse", 5, *options, cwd=tmp_path, status=2)
    assert "lasts a set time" in done.stderr


def test_one_window_a_side_of_the_same_loop_gets_no_warning_of_different_loops():
    old, new = (Recording(looping(*shape, timed_window=True).runs[:1], "") for shape in ((40, 5), (20, 10)))
    assert not [text for text in streamscope.compare(old, new).warnings if "different loops" in text]
