"""Analyses many files at once, in processes of this machine or on a Dask cluster."""

import multiprocessing
import os
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from streamscope.analysis.job.ranks import Ask
from streamscope.analysis.job.rows import RankRow
from streamscope.analysis.selection import Selection
from streamscope.analysis.summary.digests import Digest, digest, digest_as_rank
from streamscope.errors import Notice, StreamscopeError
from streamscope.formats.detect import read_file
from streamscope.trace.model import Recording
from streamscope.trace.ranks import runs_of_rank, with_rank_of_name

_PARALLEL_FROM_BYTES = 4 << 20  # less is read before a new process has imported pandas
_CONNECT_SECONDS = 5
_WORKER_SECONDS = 60


@dataclass(frozen=True)
class Failure:
    file: str
    error: str


FileResult = Digest | Failure
_Answer = TypeVar("_Answer")
_Job = tuple[Path, Callable[[Path], _Answer | Failure]]


def digest_files(
    paths: Sequence[Path],
    selection: Selection,
    scheduler: str | None,
    column: str | None = None,
    *,
    as_ranks: bool = False,
) -> list[FileResult]:
    """An outcome for each path, in order. If no file can be read, that is an error."""
    function = digest_as_rank if as_ranks else digest
    outcomes = on_files(function, [(path, (selection,)) for path in paths], scheduler, column)
    failures = [outcome for outcome in outcomes if isinstance(outcome, Failure)]
    if len(failures) == len(outcomes):
        rest = f" (none of the {len(paths):,} files could be summarised)" if len(paths) > 1 else ""
        raise StreamscopeError(failures[0].error + rest)
    return outcomes


def on_files(
    function: Callable[..., _Answer],
    tasks: Sequence[tuple[Path, tuple[Any, ...]]],
    scheduler: str | None,
    column: str | None = None,
) -> list[_Answer | Failure]:
    """`function(content, *arguments)` for each path and its arguments, where the file is read."""
    jobs = [(path, partial(_apply, function, str(path), arguments, column)) for path, arguments in tasks]
    if scheduler is not None:
        return _on_cluster(jobs, scheduler)
    if min(len(jobs), _cores()) > 1 and sum(_size(path) for path, _ in jobs) >= _PARALLEL_FROM_BYTES:
        return _in_processes(jobs)
    return [_outcome(path, partial(job, path)) for path, job in jobs]


def asking_files(rows: Sequence[RankRow], scheduler: str | None) -> Ask:
    """Reads the files of the ranks that are asked anew."""
    files = {row.rank: Path(row.file) for row in rows}

    def ask(
        function: Callable[..., _Answer], arguments: dict[int, tuple[Any, ...]]
    ) -> list[_Answer | Notice]:
        tasks = [(files[rank], (function, rank, own)) for rank, own in arguments.items()]
        answers: list[_Answer | Failure] = on_files(_on_rank, tasks, scheduler)
        return [Notice(one.error) if isinstance(one, Failure) else one for one in answers]

    return ask


def _on_rank(
    content: Recording, function: Callable[..., _Answer], rank: int, arguments: tuple[Any, ...]
) -> _Answer:
    return function(runs_of_rank(with_rank_of_name(content), rank), *arguments)


def _apply(
    function: Callable[..., _Answer], label: str, arguments: tuple[Any, ...], column: str | None, path: Path
) -> _Answer | Failure:
    """A failure is a value, or Dask would log a traceback for each bad file."""
    try:
        return function(replace(read_file(path, column), label=label), *arguments)
    except StreamscopeError as error:
        return Failure(label, str(error))


def _outcome(path: Path, result: Callable[[], _Answer | Failure]) -> _Answer | Failure:
    try:
        return result()
    except Exception as error:  # such as a worker that died or ran out of memory
        cause = f"{type(error).__name__}: {error}".splitlines()[0]
        return Failure(str(path), f"{path}: reading it failed ({cause}); try it alone")


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _size(path: Path) -> int:
    with suppress(OSError):
        return path.stat().st_size
    return 0


def _in_processes(jobs: Sequence[_Job[_Answer]]) -> list[_Answer | Failure]:
    with ProcessPoolExecutor(min(len(jobs), _cores()), multiprocessing.get_context("spawn")) as pool:
        futures = [pool.submit(job, path) for path, job in jobs]
        try:
            broken = [isinstance(future.exception(), BrokenExecutor) for future in futures]
        finally:
            pool.shutdown(cancel_futures=True)
    # One process killed for its memory breaks the pool for all, so the files left over go one at a time.
    return [
        _in_processes([(path, job)])[0] if lost and len(jobs) > 1 else _outcome(path, future.result)
        for (path, job), future, lost in zip(jobs, futures, broken, strict=True)
    ]


def _on_cluster(jobs: Sequence[_Job[_Answer]], address: str) -> list[_Answer | Failure]:
    try:
        from distributed import Client
        from distributed.comm.addressing import get_address_host_port
    except ImportError:
        raise StreamscopeError("--scheduler: needs Dask", "pip install 'streamscope[cluster]'") from None
    try:
        get_address_host_port(address)  # a Client made from a malformed address hangs at exit
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise StreamscopeError(
            f"--scheduler {address}: no Dask scheduler answers ({error})",
            "check the address, tcp://HOST:PORT",
        ) from None
    with client:
        try:
            client.wait_for_workers(1, timeout=_WORKER_SECONDS)
        except TimeoutError:
            raise StreamscopeError(
                f"--scheduler {address}: the cluster has no workers", "start some with `dask worker`"
            ) from None
        futures = [client.submit(job, path.absolute(), pure=False) for path, job in jobs]
        return [_outcome(path, future.result) for (path, _), future in zip(jobs, futures, strict=True)]
