"""Nsight Systems: SQLite exports, and reports by way of `nsys export`."""

from contextlib import ExitStack

from streamscope.files import Content, Input
from streamscope.formats.limits import MAX_DATABASE_BYTES
from streamscope.formats.nsys.assembly import assemble
from streamscope.formats.nsys.database import open_database
from streamscope.formats.nsys.report import exported, find_nsys
from streamscope.trace.model import Recording

_DATABASE_MAGIC = b"SQLite format 3\0"
_REPORT_MAGIC = b"NVIDIA Tegra Profiler Report"


def recognises(start: Content) -> bool:
    return start.data.startswith((_DATABASE_MAGIC, _REPORT_MAGIC))


def read(opened: Input) -> Recording:
    name = opened.start.name
    nsys = find_nsys(name) if opened.start.data.startswith(_REPORT_MAGIC) else None
    with ExitStack() as stack:
        path = stack.enter_context(opened.on_disk(MAX_DATABASE_BYTES))
        if nsys:
            path = stack.enter_context(exported(nsys, path, name))
        return Recording((assemble(stack.enter_context(open_database(path, name))),), name)
