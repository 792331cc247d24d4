"""Scales decoded frames where they are, and hashes the result."""

import hashlib
from contextlib import AbstractContextManager
from importlib.resources import files
from typing import Any

import av
import numpy as np

from streamscope.workloads.gpu import Gpu, Memory, open_gpu
from streamscope.workloads.transcode.decoder import CLIP_HEIGHT, CLIP_WIDTH

WIDTH, HEIGHT = 1280, 720
_BLOCKS, _THREADS = 512, 256


def open_scaler_gpu() -> AbstractContextManager[Gpu]:
    sizes = {"CLIP_WIDTH": CLIP_WIDTH, "CLIP_HEIGHT": CLIP_HEIGHT, "WIDTH": WIDTH, "HEIGHT": HEIGHT}
    return open_gpu(files(__package__).joinpath("kernels.cu").read_text(), sizes)


class Scaler:
    def __init__(self, gpu: Gpu, memory: Memory) -> None:
        self._gpu = gpu
        # FFmpeg fills and reuses its frames on the default stream: sharing it orders the work with no wait.
        self.stream = gpu.cupy.cuda.Stream.null
        self._hashes = memory.allocate(4 * _BLOCKS * _THREADS)
        gpu.zero(self._hashes, 4 * _BLOCKS * _THREADS, self.stream)

    def scale(self, frame: av.VideoFrame) -> Any:
        """An NV12 picture from CuPy's pool, which takes it back once the encoder has let go of it."""
        luma, chroma = frame.planes
        picture = self._gpu.cupy.empty((HEIGHT * 3 // 2, WIDTH), np.uint8)
        planes = (luma.buffer_ptr, luma.line_size, chroma.buffer_ptr, chroma.line_size)
        self._gpu.launch("scale", _BLOCKS, _THREADS, self.stream, *planes, picture.data.ptr, self._hashes)
        return picture

    def checksum(self) -> str:
        hashes = np.empty(_BLOCKS * _THREADS, np.int32)
        self._gpu.download(self._hashes, hashes, self.stream)
        self.stream.synchronize()
        return hashlib.sha256(hashes.astype("<i4").tobytes()).hexdigest()[:16]
