"""Runs commands in turn, in random order, so that drift in the machine favours none of them."""

import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from streamscope.errors import StreamscopeError
from streamscope.recording.process import Launcher


class Probe(Protocol):
    def run(self, command: Sequence[str], save_as: Path | None) -> None:
        """Runs once, and saves the result as `save_as` plus a suffix. A failed run raises instead."""


@dataclass(frozen=True)
class Turn:
    side: str
    round: int  # from 1; warm-ups have 0


@dataclass(frozen=True)
class Outcome:
    finished: dict[str, int]
    failure: str | None = None


def schedule(sides: Sequence[str], runs: int, warmups: int, rng: random.Random) -> Iterator[Turn]:
    """Every round holds each side once, so an experiment cut short is still balanced."""
    for number in [0] * warmups + list(range(1, runs + 1)):
        yield from (Turn(side, number) for side in rng.sample(sides, len(sides)))


def run_interleaved(
    commands: Mapping[str, Sequence[str]],
    turns: Sequence[Turn],
    probe: Probe,
    launcher: Launcher,
    folder: Path,
    progress: Callable[[str], None],
) -> Outcome:
    """Each run is saved in folder/SIDE as soon as it ends. Stops at the first failure or interruption."""
    finished = dict.fromkeys(commands, 0)
    for position, turn in enumerate(turns, 1):
        if launcher.interrupted_by:
            break
        step = f"{turn.side}, {f'run {turn.round}' if turn.round else 'warm-up'}"
        progress(f"[{position}/{len(turns)}] {step}")
        try:
            probe.run(
                commands[turn.side], folder / turn.side / f"run-{turn.round:03}" if turn.round else None
            )
        except StreamscopeError as error:
            return Outcome(finished, None if launcher.interrupted_by else f"{step}: {error}")
        finished[turn.side] += bool(turn.round)
    return Outcome(finished)


def make_folders(folder: Path, sides: Sequence[str], *, overwrite: bool) -> None:
    """Earlier runs left in a side's folder would be pooled with the new ones."""
    try:
        earlier = [path for side in sides for path in sorted((folder / side).glob("[!.]*"))]
        for path in earlier:
            if not path.match("run-[0-9]*"):
                raise StreamscopeError(f"{path}: is not a run of ab; choose another folder with -o")
        if earlier and not overwrite:
            raise StreamscopeError(f"{folder}: already holds runs; choose another folder or pass --force")
        for side in sides:
            (folder / side).mkdir(parents=True, exist_ok=True)
        for path in earlier:
            path.unlink()
    except OSError as error:
        raise StreamscopeError(f"{folder}: cannot be written ({error.strerror}); choose another") from None
