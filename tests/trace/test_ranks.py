from collections import Counter

import pytest

from streamscope.trace.facts import Process
from streamscope.trace.integrity import check_integrity
from streamscope.trace.ranks import split_by_rank
from streamscope.trace.tables import NONE, take
from tests.builders import TraceBuilder
from tests.random_traces import random_trace


def events(trace):
    pids = [process.pid for process in trace.facts.processes]
    found = Counter()
    for name, owner in (("work", "stream"), ("calls", "thread"), ("ranges", "thread")):
        table, owners = getattr(trace, name), getattr(trace, f"{owner}s")
        pid = take(pids, take(owners["process"], table[owner]))
        found.update(zip(table["name"], table["start"], table["end"], pid, strict=True))
    own = trace.counters[trace.counters["process"] != NONE]
    return found + Counter(zip(own["time"], own["value"], take(pids, own["process"]), strict=True))


@pytest.mark.parametrize("seed", range(10))
def test_every_event_lands_in_the_part_of_its_rank(seed):
    whole = random_trace(seed)
    parts = split_by_rank(whole)
    for rank, part in parts.items():
        check_integrity(part)
        assert {process.rank for process in part.facts.processes} == {rank}
        assert part.facts.labels.get("rank") == rank
    assert sum(map(events, parts.values()), Counter()) == events(whole)


def test_launches_sites_and_devices_follow_their_rank():
    builder = TraceBuilder()
    for rank in (0, 1):
        site = builder.site((f"step{rank}", "train.py", 3))
        call = builder.call("cudaLaunchKernel", 10 + rank, 15, process=rank, site=site)
        builder.work("k", 20, 30, process=rank, device=rank, call=call)
        builder.counter("sm", 5, 50 + rank, device=rank)
    processes = (Process(pid=1, rank=0), Process(pid=2, rank=1), Process(pid=3, name="idle launcher"))
    parts = split_by_rank(builder.build(processes=processes))
    assert list(parts) == [0, 1]
    assert parts[1].calls["start"][parts[1].work["call"][0]] == 11
    assert (list(parts[1].frames["function"]), list(parts[1].counters["value"])) == (["step1"], [51])
    assert not parts[1].facts.gpu_shared
