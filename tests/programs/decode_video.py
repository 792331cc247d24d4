"""Makes a short clip, then decodes it on the GPU with FFmpeg's libraries for about two seconds."""

import io
import time

import av
import numpy as np
from av.codec.hwaccel import HWAccel

clip = io.BytesIO()
with av.open(clip, "w", format="matroska") as output:
    stream = output.add_stream("mpeg2video", rate=30, width=1280, height=720)
    noise = np.random.default_rng(0).integers(0, 255, (720, 1280, 3), dtype=np.uint8)
    for shift in range(30):
        output.mux(stream.encode(av.VideoFrame.from_ndarray(np.roll(noise, shift, axis=1))))
    output.mux(stream.encode())

with av.open(io.BytesIO(clip.getvalue()), hwaccel=HWAccel("cuda", allow_software_fallback=False)) as source:
    deadline = time.monotonic() + 2
    while time.monotonic() < deadline:
        source.seek(0)
        for _ in source.decode(video=0):
            pass
