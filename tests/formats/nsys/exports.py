"""Real exports, and small made-up ones that have only the tables and columns a test names."""

import gzip
import sqlite3
from collections import defaultdict
from contextlib import closing
from pathlib import Path

from streamscope.formats.detect import read_file
from streamscope.trace.integrity import check_integrity

REAL = Path(__file__).parents[2] / "data" / "nsight"


def load(path):
    (trace,) = read_file(path).runs
    check_integrity(trace)
    return trace


def unpacked(case, path):
    path.write_bytes(gzip.decompress((REAL / f"{case}.sqlite.gz").read_bytes()))
    return path


def warns(trace, words):
    return any(words in warning for warning in trace.facts.warnings)


def global_id(pid=5, tid=0):
    return 1 << 48 | pid << 24 | tid


class Export:
    def __init__(self, path):
        self.path, self.tables = path, defaultdict(list)

    def add(self, table, **row):
        self.tables[table].append(row)

    def string(self, value):
        self.add("StringIds", id=len(self.tables["StringIds"]), value=value)
        return len(self.tables["StringIds"]) - 1

    def on_gpu(self, kind, correlation=None, pid=5, **more):
        place = {"globalPid": global_id(pid), "deviceId": 0, "contextId": 1, "streamId": 7}
        self.add(f"CUPTI_ACTIVITY_KIND_{kind}", **place | more, correlationId=correlation)

    def kernel(self, start, end, correlation=None, name="k", **more):
        self.on_gpu("KERNEL", correlation, start=start, end=end, demangledName=self.string(name), **more)

    def call(self, name, start, end, correlation=None, pid=5, tid=6, **more):
        ids = {"globalTid": global_id(pid, tid), "correlationId": correlation, "nameId": self.string(name)}
        self.add("CUPTI_ACTIVITY_KIND_RUNTIME", start=start, end=end, **ids, **more)

    def nvtx(self, start, end, text=None, kind=59, pid=5, **more):
        self.add(
            "NVTX_EVENTS",
            start=start,
            end=end,
            text=text,
            eventType=kind,
            globalTid=global_id(pid, 6),
            **more,
        )

    def write(self):
        with closing(sqlite3.connect(self.path)) as database, database:
            database.execute("PRAGMA synchronous = OFF")
            for table, rows in self.tables.items():
                columns = list(dict.fromkeys(column for row in rows for column in row))
                database.execute(f"CREATE TABLE {table} ({', '.join(columns)})")
                insert = f"INSERT INTO {table} VALUES ({', '.join('?' * len(columns))})"
                database.executemany(insert, [[row.get(column) for column in columns] for row in rows])
        return self.path

    def load(self):
        return load(self.write())
