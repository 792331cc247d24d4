import os
import shlex
import signal
import subprocess
from contextlib import contextmanager, suppress
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

import streamscope
from streamscope.cli import main
from streamscope.errors import StreamscopeError
from streamscope.recording.bursts.cutting import cut_burst
from streamscope.recording.bursts.folder import burst_folder
from streamscope.recording.bursts.saving import Listener, Progress, Saver
from streamscope.recording.journal import read_journal
from streamscope.recording.observation import Observation
from streamscope.recording.observer import observing
from streamscope.recording.sampler import CounterSamples, Sample
from streamscope.recording.settings import Bounds, Settings
from streamscope.recording.spool.reading import parse_spool
from streamscope.recording.spool.records import LAYOUTS, Note
from streamscope.trace.burst_files import file_number
from streamscope.trace.facts import Burst, Facts
from streamscope.trace.model import Trace
from tests.commands import STREAMSCOPE, counts, run
from tests.recording.test_assembly import spool_bytes

MS = 1_000_000
OFTEN = ["--every", "0.4", "--duration", "0.2"]
STEPS = """from glob import glob
from streamscope import stage
steps = 0
with stage('job'):
  while {}:
    with stage('step'): cuda.launch(1, 5); time.sleep(0.002)
    steps += 1
os.write(1, b'%d\\n' % steps)"""  # in one write, since the ranks share the pipe


@contextmanager
def recording(folder, *args):
    """A recorder in the background, which spools under the folder."""
    (folder / "spools").mkdir()
    with subprocess.Popen(
        [*STREAMSCOPE, "record", *args],
        cwd=folder,
        env=os.environ | {"TMPDIR": str(folder / "spools")},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as recorder:
        try:
            yield recorder
        finally:
            with suppress(ProcessLookupError):
                os.killpg(recorder.pid, signal.SIGKILL)


def await_line(recorder, words):
    return next(line for line in recorder.stderr if words in line)


def test_the_ranks_share_each_burst_and_no_range_is_lost_between_them(script, tmp_path):
    rank = shlex.join(script(STEPS.format("not glob('stop')")))
    with recording(tmp_path, *OFTEN, "sh", "-c", f"RANK=0 {rank} & RANK=1 {rank}; wait; exit 3") as recorder:
        shared, first_parts = 0, []
        for _ in range(100):
            burst = streamscope.load(tmp_path / await_line(recorder, "wrote").split()[2].rstrip(":")).runs[0]
            shared += burst.ranges["thread"].nunique() == 2
            first_parts = first_parts or list(tmp_path.glob("spools/*/*/*.part-*"))
            if shared > 1 and not all(part.exists() for part in first_parts):
                break
        else:
            pytest.fail("the ranks share no bursts, or what is saved stays in the spool")
        (tmp_path / "stop").touch()
        steps = sum(map(int, recorder.communicate()[0].split()))
    assert recorder.returncode == 3
    assert not list((tmp_path / "spools").iterdir())
    bursts = streamscope.load(tmp_path / "bursts").runs
    assert len({burst.facts.burst.job for burst in bursts}) == 1
    for burst in bursts:
        assert burst.facts.complete, burst.facts.warnings
        assert burst.facts.burst.start_ns == burst.facts.burst.number * 400 * MS
        assert np.ptp(np.append(burst.calls["start"], burst.ranges["end"])) <= 200 * MS
        assert len(burst.ranges) <= len(burst.calls) == (burst.work["call"] >= 0).sum()
    light = streamscope.load(tmp_path / "bursts/light")
    assert counts(light.ranges["name"]) == {"step": steps, "job": 2}
    assert all(run.facts.complete and not len(run.calls) for run in light.runs)
    assert sum(len(burst.calls) for burst in bursts) < steps


def test_a_burst_comes_when_asked_for_and_the_program_keeps_its_signals(script, tmp_path):
    listening = (
        "heard = []\n"
        "print(signal.getsignal(signal.SIGRTMIN).name, flush=True)\n"
        "for number in signal.SIGUSR1, signal.SIGRTMIN: signal.signal(number, lambda n, _: heard.append(n))\n"
    )
    command = script(f"{listening}{STEPS.format('not heard')}\nprint(*heard)")
    with recording(tmp_path, "--on-signal", "--duration", "0.5", *command) as recorder:
        how = await_line(recorder, "to trace a burst").partition("run: ")[2]
        assert recorder.stdout.readline() == "SIG_DFL\n"
        assert not list((tmp_path / "bursts").glob("burst-*"))
        while True:  # the program may still be starting
            subprocess.run(how, shell=True, check=True)
            if "wrote" in next(line for line in recorder.stderr if "wrote" in line or "not saved" in line):
                break
        recorder.send_signal(signal.SIGUSR1)
        assert recorder.communicate()[0].split()[1:] == [str(signal.SIGUSR1.value)]
    assert recorder.returncode == 0
    (burst,) = streamscope.load(tmp_path / "bursts").runs
    assert burst.facts.complete, burst.facts.warnings
    assert 0 < len(burst.calls) <= 250


def test_after_a_kill_the_saved_bursts_stand_and_recover_adds_the_rest(script, tmp_path):
    later = "not glob('killed')"
    more = "for _ in range(150): cuda.launch(2, 77); time.sleep(0.004)\ncuda.await_flush(); print(flush=True)"
    with recording(tmp_path, *OFTEN, *script(f"{STEPS.format(later)}\n{more}; time.sleep(60)")) as recorder:
        await_line(recorder, "wrote")
        recorder.kill()
        recorder.wait()
        (tmp_path / "killed").touch()
        assert [recorder.stdout.readline() for _ in range(2)][1] == "\n"
    before = streamscope.load(tmp_path / "bursts").runs
    assert all(burst.facts.complete for burst in before)
    (spool,) = (tmp_path / "spools").iterdir()
    run("recover", spool)
    after = streamscope.load(tmp_path / "bursts")
    numbers = [burst.facts.burst.number for burst in after.runs]
    assert numbers == sorted(set(numbers))
    assert len(numbers) > len(before)
    assert 77 in (after.work["end"] - after.work["start"]).tolist()


def test_a_program_killed_during_a_burst_leaves_it_incomplete(script, tmp_path):
    command = script("cuda.launch(1, 5); cuda.await_flush(); os.kill(os.getpid(), signal.SIGKILL)")
    run("record", "--delay", 0, "--every", 900, "--duration", 600, *command, cwd=tmp_path, status=137)
    (burst,) = streamscope.load(tmp_path / "bursts").runs
    assert (len(burst.work), burst.facts.complete, burst.facts.exit_status) == (1, False, 137)


def test_a_spool_that_nobody_empties_stays_small_and_says_so(script, stand_in_cupti, tmp_path):
    flood = "for _ in range(6):\n  for _ in range(500): cuda.launch(1, 5)\n  cuda.await_flush()"
    bounds = Bounds(0, 600 * 10**9, every_ns=1200 * 10**9)
    with observing(["app"], Settings(bounds=bounds), tmp_path / "spool") as watch:
        limit = {"STREAMSCOPE_MOST_SPOOLED_BYTES": "100000"}
        subprocess.run(script(flood), env=os.environ | watch.variables | limit, check=True)
    assert sum(path.stat().st_size for path in tmp_path.glob("spool/*.part-*")) < 100_000 + 500 * 150
    assert [full for full, _ in watch.seen.spools[0].noted(Note.PARTS_FULL)] == [1]
    saved = []
    with burst_folder(tmp_path / "job", "id", 2**20, overwrite=False) as folder:
        progress = Progress("id", "", 0, watch.seen.start, watch.seen.start)
        Saver(progress, bounds, folder, Listener(print, lambda _, one: saved.append(one))).save_rest(
            watch.seen
        )
    assert not saved[0].facts.complete
    assert any("spool had reached" in warning for warning in saved[0].facts.warnings)


def test_counters_that_are_saved_leave_the_memory_and_the_journal(stand_in_cupti, tmp_path):
    settings = Settings(bounds=Bounds(10**12, MS, every_ns=10**12), sampled=False)
    with observing(["app"], settings, tmp_path) as watch:
        samples = CounterSamples("1.0", rows=[Sample(time, 0, None, "sm", 1) for time in (1, 2, 3)])
        watch.keep(samples)
        watch.saved_until = 2
        watch.keep(samples)
    kept = read_journal(tmp_path)[0].samples
    assert ([row.time for row in samples.rows], kept.rows, kept.driver) == ([3], samples.rows, "1.0")


def test_a_burst_keeps_the_queue_ahead_of_its_own_work():
    spool = parse_spool(1, spool_bytes("thrust_sync"))
    spool = replace(spool, work=spool.work.copy(), parts=(2**60,))
    for edge in ("start", "end"):
        spool.work[edge] += 10**9
    starts = np.sort(spool.calls["start"])
    seen = Observation(["app"], False, 1, 2**60, 0, None, [spool], CounterSamples(), Bounds(on_signal=True))
    (kept,) = cut_burst(seen, int(starts[len(starts) // 2]), int(starts[-len(starts) // 4])).spools
    assert len(kept.work) == (spool.work["start"] <= kept.work["start"].max()).sum() < len(spool.work)


def test_a_process_that_learns_late_of_a_request_has_no_ranges_without_their_calls():
    spool = parse_spool(1, spool_bytes("thrust_sync"))
    opens, late = int(spool.notes["time"][0]), int(np.median(spool.range_begins["time"]))
    heard = np.array([(late, opens, Note.WINDOW_OPENED, 0)], LAYOUTS["notes"])
    spool = replace(spool, notes=np.append(spool.notes, heard))
    seen = Observation(["app"], False, 1, 2**60, 0, None, [spool], CounterSamples(), Bounds(on_signal=True))
    (kept,) = cut_burst(seen, opens, 2**59).spools
    assert kept.range_begins["time"].min() >= late


def empty_burst(number, mode="full"):
    return Trace(Facts(mode=mode, burst=Burst(job="id", number=number, start_ns=0)))


def test_a_full_folder_is_thinned_evenly_over_the_job(tmp_path):
    with burst_folder(tmp_path, "id", 2**20, overwrite=False) as folder:
        folder.most_bytes = 20 * folder.save(empty_burst(1)).stat().st_size
        for number in range(2, 61):
            folder.save(empty_burst(number))
            folder.save(empty_burst(number, "light"))
            assert sum(path.stat().st_size for path in tmp_path.rglob("*.gz")) <= folder.most_bytes
    kept = sorted(map(file_number, tmp_path.glob("*.gz")))
    assert (kept[0], kept[-1]) == (1, 60)
    assert np.diff(kept).max() <= 16


def test_force_replaces_only_bursts_and_only_once_there_are_new_ones(tmp_path):
    with burst_folder(tmp_path, "old", 2**20, overwrite=False) as folder:
        older = folder.save(empty_burst(7))
        with pytest.raises(StreamscopeError, match="another recording"):
            burst_folder(tmp_path, "new", 2**20, overwrite=True).__enter__()
    with pytest.raises(StreamscopeError, match="already holds bursts"):
        burst_folder(tmp_path, "new", 2**20, overwrite=False).__enter__()
    with burst_folder(tmp_path, "new", 2**20, overwrite=True) as folder:
        assert older.exists()
        folder.save(empty_burst(1))
    assert not older.exists()
    (tmp_path / "notes.txt").touch()
    with pytest.raises(StreamscopeError, match=r"holds notes\.txt"):
        burst_folder(tmp_path, "newer", 2**20, overwrite=True).__enter__()


@pytest.mark.parametrize(
    ("options", "rank", "cause"),
    [
        ("--every 1", {}, "leaves no pause"),
        ("--every nan", {}, "number of seconds"),
        ("--every 9 --on-signal", {}, "do not go together"),
        ("--every 9 --repeat 2", {}, "do not go together"),
        ("--max-size 9", {}, "is for bursts"),
        ("--every 9 -o job-{rank}", {}, "has no rank"),
        ("--every 9", {"RANK": "0", "WORLD_SIZE": "2"}, "rank 0 of several"),
        ("--every 9 -o no/such/folder", {}, "cannot be written"),
    ],
)
def test_what_cannot_work_is_refused_before_the_run(tmp_path, monkeypatch, options, rank, cause):
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(main, ["record", *options.split(), "touch", "ran"], env=rank)
    assert (result.exit_code, list(tmp_path.iterdir())) == (2, [])
    assert cause in result.stderr


def test_a_job_that_ends_before_its_first_burst_says_so(script, tmp_path):
    done = run("record", "--every", 600, *script("cuda.launch(1, 5)"), cwd=tmp_path, status=2)
    assert "no burst was saved" in done.stderr
    assert not (tmp_path / "bursts").exists()
