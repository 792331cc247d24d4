"""What the checker logged on a real GPU, and the choice of syncs to keep."""

import random

import pytest

from streamscope.analysis.check.hazards import parse_suppressions
from streamscope.experiment.check import judge
from streamscope.recording.spool.check import buffer_log
from streamscope.recording.spool.reading import parse_spool
from streamscope.recording.spool.symbols import Symboliser
from streamscope.trace.buffer_log import BufferLog, CopyGroup, SyncCall
from streamscope.trace.sites import Frame
from tests.recording.test_assembly import spool_bytes


def recorded(name, suppressions=""):
    log = buffer_log(parse_spool(1, spool_bytes(name)), Symboliser())
    return judge([log], parse_suppressions("known", suppressions))


def test_an_early_read_of_pinned_memory_is_an_error():
    (hazard,) = recorded("check_early_read").hazards
    assert (hazard.kind, hazard.severity, hazard.count, hazard.bytes) == (
        "target_read_early",
        "error",
        20,
        4096,
    )


def test_only_thrusts_sync_protects_the_vector():
    safety = recorded("check_free_source")
    (kept,) = [sync for sync in safety.syncs if sync.verdict != "removable"]
    assert (safety.hazards, kept.verdict, kept.api, kept.count) == ((), "keep", "cudaStreamSynchronize", 20)
    assert [(one.access, one.memory, one.count) for one in kept.protects] == [("freed", "pageable", 20)]


def at(line, module="app"):
    return Frame("f", "lib.cu", line, module, line)


def freed_after(syncs, fate="source_freed"):
    return CopyGroup(fate, "pageable", at(100), at(101), frozenset(syncs), 8, 1, 1)


@pytest.mark.parametrize("seed", range(20))
def test_the_kept_syncs_cover_every_buffer_with_none_to_spare(seed):
    rng = random.Random(seed)
    syncs = {SyncCall(at(line), "cudaStreamSynchronize"): rng.randint(1, 9) for line in range(1, 9)}
    outcomes = tuple(freed_after(rng.sample(list(syncs), rng.randint(1, 3))) for _ in range(5))
    kept = {sync.line for sync in judge([BufferLog(outcomes, syncs)]).syncs if sync.verdict == "keep"}
    left = [{cover.site.line for cover in outcome.covers} & kept for outcome in outcomes]
    assert all(left)
    assert all({line} in left for line in kept)


@pytest.mark.parametrize(("fate", "verdict"), [("source_freed", "keep"), ("unknown", "unknown")])
def test_a_site_joins_across_executables(fate, verdict):
    idle, needed = (SyncCall(at(1, module), "cudaStreamSynchronize") for module in ("test_a", "test_b"))
    (sync,) = judge([BufferLog((), {idle: 5}), BufferLog((freed_after([needed], fate),), {needed: 1})]).syncs
    assert (sync.count, sync.verdict) == (6, verdict)


def test_equal_lines_of_files_that_share_a_name_stay_apart():
    frames = [Frame("f", f"/src/{folder}/utils.cu", 10, "app", 1) for folder in "ab"]
    outcomes = tuple(CopyGroup("source_freed", "pinned", one, None, frozenset(), 8, 1, 1) for one in frames)
    safety = judge([BufferLog(outcomes, {SyncCall(one, "cudaStreamSynchronize"): 1 for one in frames})])
    labels = ["a/utils.cu:10", "b/utils.cu:10"]
    assert [hazard.copy_site for hazard in safety.hazards] == [sync.site for sync in safety.syncs] == labels
