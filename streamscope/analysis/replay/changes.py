"""What a replay does differently from the recording."""

from dataclasses import dataclass, field

import numpy as np

from streamscope.trace.tables import Floats, Ints

NO_ROWS = np.empty(0, np.int64)


@dataclass(frozen=True, eq=False)
class Change:
    """Rows are those of `trace.calls`."""

    remove: Ints = field(default_factory=NO_ROWS.copy)  # gone, with their cost, wait and GPU work
    no_wait: Ints = field(default_factory=NO_ROWS.copy)
    no_default_stream: Ints = field(default_factory=NO_ROWS.copy)
    scale: Floats | None = None  # a factor for the duration of each row of `trace.work`
