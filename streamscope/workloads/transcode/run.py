"""One session of the transcode workload, from making the clip to the last frame."""

import math
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import av

import streamscope
from streamscope.workloads.gpu import DriverMemory
from streamscope.workloads.transcode.decoder import RATE, make_clip, open_decoder
from streamscope.workloads.transcode.encoder import Encoder, Tuning, why_no_nvenc
from streamscope.workloads.transcode.scaler import Scaler, open_scaler_gpu

_REPORT_SECONDS = 0.2


@dataclass(frozen=True)
class Progress:
    frames: int
    seconds: float
    decode_only: str | None  # why nothing is encoded
    encoded_bytes: int | None
    checksum: str | None = None  # known at the end

    @property
    def fps(self) -> float:
        return self.frames / self.seconds

    @property
    def speed(self) -> float:
        return self.fps / RATE


@contextmanager
def _stop_signals() -> Iterator[list[int]]:
    received: list[int] = []
    before = {
        number: signal.signal(number, lambda caught, _: received.append(caught))
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def run_transcode(
    variant: str,
    *,
    frames: int | None,
    seconds: float | None,
    tuning: Tuning | None,
    report: Callable[[Progress], None],
) -> Progress:
    """Runs until either limit or a signal, reporting as it goes. Without `tuning`, nothing is encoded."""
    with _stop_signals() as signals, open_decoder(make_clip()) as decoded, ExitStack() as stack:
        decode_only = "as asked" if tuning is None else why_no_nvenc()
        gpu = stack.enter_context(open_scaler_gpu())
        encoder = Encoder(tuning) if tuning and not decode_only else None
        memory = DriverMemory(gpu)
        stack.callback(memory.release)
        session = _Session(decoded, Scaler(gpu, memory), encoder, variant == "sync")
        session.warm_up()
        with streamscope.stage("decode only" if decode_only else "transcode"):
            count, start, next_report = 0, time.perf_counter(), _REPORT_SECONDS
            while True:
                session.step()
                count, elapsed = count + 1, time.perf_counter() - start
                if signals or count == frames or elapsed >= (seconds or math.inf):
                    break
                if elapsed >= next_report:
                    report(Progress(count, elapsed, decode_only, session.encoded_bytes))
                    next_report = elapsed + _REPORT_SECONDS
            checksum = session.finish()
            elapsed = time.perf_counter() - start
    return Progress(count, elapsed, decode_only, session.encoded_bytes, checksum)


@dataclass
class _Session:
    decoded: Iterator[av.VideoFrame]
    scaler: Scaler
    encoder: Encoder | None
    waits: bool
    index: int = 0

    @property
    def encoded_bytes(self) -> int | None:
        return self.encoder.encoded_bytes if self.encoder else None

    def warm_up(self) -> None:
        """The first frame creates the decoder and the encoder, and loads the kernel."""
        self.step()
        self.scaler.stream.synchronize()

    def step(self) -> None:
        picture = self.scaler.scale(next(self.decoded))
        if self.waits:
            self.scaler.stream.synchronize()
        if self.encoder:
            self.encoder.encode(picture, self.index)
        self.index += 1

    def finish(self) -> str:
        if self.encoder:
            self.encoder.finish()
        return self.scaler.checksum()
