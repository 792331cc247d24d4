"""The test clip, and its endless decoding on the GPU."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import cycle

import av
import numpy as np
from av.codec.hwaccel import HWAccel

from streamscope.errors import StreamscopeError
from streamscope.workloads.transcode.sizes import Sizes

RATE = 30
_CLIP_FRAMES = 30
_PATTERN = 27, 32  # squares down the three planes, and across
_REMEDY = "check nvidia-smi, and in a container that NVIDIA_DRIVER_CAPABILITIES includes video"
_failure = partial(StreamscopeError, remedy=_REMEDY, joint=": ")


def make_clip(sizes: Sizes, container: str = "matroska") -> bytes:
    """One second of H.264, a drifting pattern. It is cheap enough to make in every session."""
    squares = np.random.default_rng(0).integers(64, 192, _PATTERN, dtype=np.uint8)
    side = sizes.clip_width // _PATTERN[1]
    picture = squares.repeat(side, axis=0).repeat(side, axis=1)
    clip = io.BytesIO()
    with av.open(clip, "w", format=container) as output:
        # With more threads, the clip would depend on the number of cores.
        stream = output.add_stream("libx264", RATE, {"preset": "ultrafast", "crf": "23", "threads": "1"})
        assert isinstance(stream, av.VideoStream)
        stream.codec_context.width, stream.codec_context.height = sizes.clip_width, sizes.clip_height
        for index in range(_CLIP_FRAMES):
            moved = np.roll(picture, 2 * index, axis=1)
            output.mux(stream.encode(av.VideoFrame.from_ndarray(moved, format="yuv420p")))
        output.mux(stream.encode())
    return clip.getvalue()


@contextmanager
def open_decoder(clip: bytes) -> Iterator[Iterator[av.VideoFrame]]:
    """Call it before CuPy starts CUDA: FFmpeg shares the primary context only if it chose its flags."""
    on_gpu = HWAccel("cuda", allow_software_fallback=False, is_hw_owned=True)
    try:
        source = av.open(io.BytesIO(clip), "r", hwaccel=on_gpu)
    except (av.FFmpegError, RuntimeError) as error:
        raise _failure(f"FFmpeg found no NVIDIA GPU to decode on ({error})") from error
    with source:
        # The clip starts with a key frame, so it can repeat with no seek and no new decoder.
        packets = [packet for packet in source.demux(video=0) if packet.size]
        yield _frames(source.streams.video[0], packets)


def _frames(stream: av.VideoStream, packets: "list[av.Packet[av.VideoStream]]") -> Iterator[av.VideoFrame]:
    try:
        for packet in cycle(packets):
            for frame in stream.decode(packet):
                if frame.format.name != "cuda":
                    raise _failure(f"the decoder gave a {frame.format.name} frame, not one in CUDA memory")
                yield frame
    except av.FFmpegError as error:
        raise _failure(f"the GPU cannot decode H.264 ({error})") from error
