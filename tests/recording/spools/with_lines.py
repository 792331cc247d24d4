"""Makes a spool that needs no program beside it: python with_lines.py SPOOL NAME.spool.gz

Each stack becomes the frame that is shown for it, with its file's name and line. No path stays.
"""

import gzip
import struct
import sys
from pathlib import Path

import numpy as np

from streamscope.recording.spool.reading import MAGIC, parse_spool
from streamscope.recording.spool.records import LAYOUTS
from streamscope.recording.spool.symbols import Symboliser
from streamscope.recording.spool.tables import SpoolTables
from streamscope.trace.sites import shown_frames

spool = parse_spool(1, Path(sys.argv[1]).read_bytes())
shown = shown_frames(Symboliser().expand(SpoolTables(spool, 0, 0).tables["frames"])[0])
texts = [Path(text).name if text.startswith("/") else text for text in spool.texts]
files = {name: len(texts) + i for i, name in enumerate({Path(frame.file).name for frame in shown.values()})}
rows = [(0, site, 0, files[Path(frame.file).name], 0, frame.line, 0) for site, frame in shown.items()]
chunks = ["".join(f"{text}\0" for text in [*texts[1:], *files]).encode()]
chunks += [
    (np.array(rows, layout) if name == "frames" else getattr(spool, name)).tobytes()
    for name, layout in LAYOUTS.items()
]
data = MAGIC + b"".join(
    struct.pack("<II", kind, len(chunk)) + chunk for kind, chunk in enumerate(chunks) if chunk
)
Path(sys.argv[2]).write_bytes(gzip.compress(data, mtime=0))
