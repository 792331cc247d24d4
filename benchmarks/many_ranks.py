"""The CPU time of `summary` on many small ranks, beside an earlier version.

Run `python benchmarks/many_ranks.py CHECKOUT`, where CHECKOUT is a folder with that version's source.
It prints the table of docs/ranks.md, and exits 1 if any row is less than 5 times quicker.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from generated_trace import generate
from many_results import against_earlier, write_version_1
from msgspec import structs

from streamscope.trace.facts import Process
from streamscope.trace.merging import stack_tables
from streamscope.trace.tables import SCHEMAS

RANKS, EVENTS = 256, 200


def write(trace, ranks, path):
    """Each rank has the same events on a GPU of its own."""
    places = [{"devices": np.array([row]), "processes": np.array([row])} for row in range(len(ranks))]
    tables = stack_tables([{name: getattr(trace, name) for name in SCHEMAS}] * len(ranks), places)
    facts = structs.replace(
        trace.facts,
        devices=tuple(structs.replace(trace.facts.devices[0], index=rank) for rank in ranks),
        processes=tuple(Process(pid=100 + rank, rank=rank) for rank in ranks),
    )
    write_version_1([replace(trace, facts=facts, **tables)], path)


def write_cases(folder):
    trace, whole, parts = generate(EVENTS), folder / "job.json", folder / "ranks"
    parts.mkdir()
    write(trace, range(RANKS), whole)
    for rank in range(RANKS):
        write(trace, [rank], parts / f"{rank}.json")
    return {
        "In one file": ["summary", whole],
        "In a file each": ["summary", parts],
        "In a file each, with `--json`": ["summary", parts, "--json"],
    }


def main(earlier):
    return against_earlier(earlier, f"{RANKS} ranks", write_cases)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])) if len(sys.argv) == 2 else __doc__)
