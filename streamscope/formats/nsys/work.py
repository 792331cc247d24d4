"""GPU operations, named as in our own recordings."""

import numpy as np
import pandas as pd

from streamscope.formats.nsys.database import Database, Records
from streamscope.formats.nsys.records import WORK_KINDS
from streamscope.trace import tables
from streamscope.trace.cuda_api import copy_name
from streamscope.trace.linking import rows_of
from streamscope.trace.tables import NONE, Ints, make_table, text_from_codes

# By Nsight's numbers. A CUDA array counts as device memory, and 11 to 13 are migrations of managed memory.
_DIRECTIONS = {
    "HtoD": (1, 3, 11),
    "DtoH": (2, 4, 12),
    "DtoD": (5, 6, 7, 8, 13),
    "HtoH": (9,),
    "PtoP": (10,),
    "": (),
}
_MIGRATIONS = (11, 12, 13)
_HOST_MEMORY = {"pageable": (0,), "pinned": (1,), "managed": (4, 6), "": ()}  # of two, the first counts
_GEOMETRY = {f"{part}_{axis.lower()}": part + axis for part in ("grid", "block") for axis in "XYZ"}


def work_table(database: Database, work: Records, launches: Ints, zero: int) -> pd.DataFrame:
    direction = _position_in(_DIRECTIONS, work["copyKind"])
    memory = np.minimum.reduce(
        [_position_in(_HOST_MEMORY, work[side]) for side in ("srcKind", "dstKind", "memKind")]
    )
    memory[np.isin(work["copyKind"], _MIGRATIONS)] = list(_HOST_MEMORY).index("managed")
    static, dynamic = work["staticSharedMemory"], work["dynamicSharedMemory"]
    return make_table(
        tables.WORK,
        start=work["start"] - zero,
        end=work["end"] - zero,
        kind=text_from_codes(work["kind"], WORK_KINDS),
        name=_names(database, work, direction * len(_HOST_MEMORY) + memory),
        stream=work["stream"],
        call=launches,
        registers=work["registersPerThread"],
        shared_bytes=np.where((static == NONE) | (dynamic == NONE), NONE, static + dynamic),
        bytes=work["bytes"],
        direction=text_from_codes(direction, list(_DIRECTIONS)),
        host_memory=text_from_codes(memory, list(_HOST_MEMORY)),
        **{name: work[column] for name, column in _GEOMETRY.items()},
    )


def _position_in(meanings: dict[str, tuple[int, ...]], numbers: Ints) -> Ints:
    """An unlisted number has the last meaning."""
    positions = [position for position, listed in enumerate(meanings.values()) for _ in listed]
    rows = rows_of(numbers, [number for listed in meanings.values() for number in listed])
    return np.array([*positions, len(meanings) - 1])[rows]


def _names(database: Database, work: Records, copy_sort: Ints) -> "pd.Categorical[str]":
    kernels = database.text_of(
        np.where(work["demangledName"] == NONE, work["shortName"], work["demangledName"])
    )
    copies = [copy_name(direction, memory) for direction in _DIRECTIONS for memory in _HOST_MEMORY]
    labels = ["Memset", "Graph", *copies, *(name or "unnamed kernel" for name in kernels.categories)]
    by_kind = [2 + len(copies) + kernels.codes.astype(np.int64), 2 + copy_sort, 0, 1]
    return text_from_codes(np.choose(work["kind"], by_kind), labels)  # type: ignore[arg-type]
