"""A recording in figures: exact for one run, medians for several."""

import math
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any

import numpy as np
import pandas as pd

from streamscope.analysis.bursts import bursts_within
from streamscope.analysis.memory import MemoryUse
from streamscope.analysis.selection import Selection
from streamscope.analysis.summary.drift import find_drift
from streamscope.analysis.summary.figures import Figures, Tables, figures_of_runs
from streamscope.analysis.summary.over_runs import medians, rows_of
from streamscope.analysis.summary.step_times import step_times
from streamscope.errors import Notice
from streamscope.trace.display import Displayed, Inputs
from streamscope.trace.facts import Facts
from streamscope.trace.json_form import json_form
from streamscope.trace.measurements import Group, Measurements, StepTimes
from streamscope.trace.model import Recording, warnings_of_runs
from streamscope.trace.quick_pandas import frame, names_index
from streamscope.trace.ranks import noun_for
from streamscope.wording import counted

_MEMORY = ("source", "peak_bytes", "lower_bound", "peak_ns", "reserved_bytes")
_TOTALS = (
    *("total_ns", "wall_ns", "outside_stages_ns", "kernels", "copies", "memsets", "untimed", "unlinked"),
    *("streams", "gpu_span_ns", "gpu_busy_ns", "gpu_overlap_ns", "gpu_idle_ns", "blocked_ns"),
)


@dataclass(frozen=True, eq=False, repr=False)
class Summary(Tables, Displayed):
    """docs/summary.md describes the tables. In `totals`, None means unknown; in a table, NaN does."""

    label: str
    facts: tuple[Facts, ...]  # of each run
    totals: dict[str, float | None]
    steps: StepTimes | None
    metrics: pd.DataFrame
    warnings: list[Notice]
    _memory: dict[str, MemoryUse]
    _recording: Recording  # for its display
    _selection: Selection

    @property
    def complete(self) -> bool:
        return all(facts.complete and not facts.untimed for facts in self.facts)

    @property
    def memory(self) -> pd.DataFrame:
        rows = {device: [getattr(use, key) for key in _MEMORY] for device, use in self._memory.items()}
        return pd.DataFrame(list(rows.values()), names_index(list(rows), "device"), list(_MEMORY))

    @property
    def memory_holders(self) -> pd.DataFrame:
        rows = [(device, *held) for device, use in self._memory.items() for held in use.holders.items()]
        return pd.DataFrame(rows, columns=["device", "holder", "bytes"]).set_index(["device", "holder"])

    def _inputs(self) -> Inputs:
        return Inputs(self._recording, self._selection)

    def __repr__(self) -> str:
        return f"<Summary of {self.label!r}: {len(self.stages)} stages, {len(self.kernels)} kernel names>"

    def to_json(self) -> dict[str, Any]:
        return {
            "label": self.label,
            "within": self._selection.within,
            "runs": len(self.facts),
            "mode": self.facts[0].mode,
            "labels": self.facts[0].labels,
            "complete": self.complete,
            **self.totals,
            "steps": json_form(self.steps),
            "drift": json_form(find_drift(self._recording, self._selection)),
            "stages": _by_name(self.stages),
            "per_device": _by_name(self.devices),
            "per_stream": _by_name(self.streams),
            "operators": _by_name(self.operators),
            "operators_by_shapes": _listed(self.operator_shapes),
            "modules": _by_name(self.modules),
            "functions": _by_name(self.functions),
            "per_kernel": _by_name(self.kernels),
            "transfers": _by_name(self.transfers),
            "transfers_by_site": _listed(self.transfer_sites),
            "memory": {device: json_form(use) for device, use in self._memory.items()},
            "blocked_by_api": _by_name(self.blocked),
            "blocked_by_site": _listed(self.sites),
            "per_process": _by_name(self.processes),
            "counters": _by_name(self.counters),
            "metrics": _by_name(self.metrics),
            "warnings": json_form(self.warnings),
        }


def summarize(recording: Recording, selection: Selection) -> Summary:
    recording = bursts_within(recording, selection)
    runs = figures_of_runs(recording, selection)

    def middle(table: str) -> pd.DataFrame:
        return medians([getattr(run, table) for run in runs])

    def costs(table: str, group: Group, largest: str = "time_ns") -> pd.DataFrame:
        return medians([getattr(run, table) for run in runs], [run.lists_all(group) for run in runs], largest)

    return Summary(
        label=recording.label,
        facts=tuple(run.facts for run in runs),
        totals={name: known_median([run.totals[name] for run in runs]) for name in _TOTALS},
        steps=step_times(recording, selection),
        stages=middle("stages"),
        devices=middle("devices"),
        streams=middle("streams"),
        operators=costs("operators", "operator", "gpu_ns"),
        operator_shapes=costs("operator_shapes", "operator", "gpu_ns"),
        modules=costs("modules", "kernel", "gpu_ns"),
        functions=costs("functions", "kernel", "gpu_ns"),
        kernels=costs("kernels", "kernel"),
        transfers=costs("transfers", "copy"),
        transfer_sites=costs("transfer_sites", "copy"),
        blocked=costs("blocked", "sync"),
        sites=costs("sites", "sync"),
        processes=middle("processes"),
        counters=middle("counters"),
        metrics=_own_metrics(runs),
        warnings=[*failures([run.facts for run in runs]), *warnings_of_figures(runs)],
        _memory=_typical_memory(runs),
        _recording=recording,
        _selection=selection,
    )


def failures(runs: Sequence[Facts]) -> list[Notice]:
    """Apart from the other warnings, since `compare` has its own."""
    text = "the program ended with status {}, perhaps before its work was done"
    found = [[Notice(text.format(run.exit_status))] if run.exit_status else [] for run in runs]
    return warnings_of_runs(found, noun_for(runs))


def _typical_memory(runs: Sequence[Figures]) -> dict[str, MemoryUse]:
    """Of each GPU, the run with the median peak, whole, so that its holders add up to it."""
    uses = defaultdict[str, list[MemoryUse]](list)
    for device, use in (item for run in runs for item in run.memory.items()):
        uses[device].append(use)
    return {
        device: sorted(own, key=lambda use: use.peak_bytes or 0)[len(own) // 2]
        for device, own in uses.items()
    }


def warnings_of_figures(runs: Sequence[Figures]) -> list[Notice]:
    noun = noun_for([run.facts for run in runs])
    found = warnings_of_runs([run.warnings for run in runs], noun)
    names = [set(run.stages.index.tolist()) for run in runs]
    if patchy := sorted(set.union(*names) - set.intersection(*names)):
        rest = f" and {counted(len(patchy) - 1, 'more stage')}" if len(patchy) > 1 else ""
        found.append(
            Notice(
                f"only some {noun}s have the stage {patchy[0]!r}{rest}",
                f"the other {noun}s do not count for it",
            )
        )
    return found


def measurements_json(measurements: Measurements) -> dict[str, Any]:
    """The summary of a file without a timeline: each metric's median, and null for the rest."""
    metrics = {}
    for metric in measurements.metrics:
        samples = _known(metric.samples.tolist())
        row = {"median": _median(samples), "unit": metric.unit, "n": len(samples), "group": metric.group}
        metrics[metric.name] = _plain(row)
    tables = (
        *("stages", "per_device", "per_stream", "operators", "modules", "functions", "per_kernel"),
        *("transfers", "memory", "blocked_by_api", "per_process", "counters"),
    )
    return {
        "label": measurements.label,
        "within": None,
        "runs": max((len(metric.samples) for metric in measurements.metrics), default=0),
        "mode": "timings",
        "labels": measurements.facts[0].labels if measurements.facts else {},
        "complete": all(facts.complete for facts in measurements.facts),
        **dict.fromkeys(_TOTALS),
        "steps": None,
        "drift": None,
        **{table: {} for table in tables},
        "operators_by_shapes": [],
        "transfers_by_site": [],
        "blocked_by_site": [],
        "metrics": metrics,
        "warnings": json_form(measurements.warnings),
    }


def known_median(values: Sequence[int | None]) -> float | None:
    known = [value for value in values if value is not None]
    if not known:
        return None
    middle = median(known)
    return int(middle) if middle == int(middle) else middle


def _known(samples: list[float]) -> list[float]:
    return [value for value in samples if not math.isnan(value)]


def _median(samples: list[float]) -> float:
    return median(samples) if samples else math.nan


def _own_metrics(runs: Sequence[Figures]) -> pd.DataFrame:
    samples, units = defaultdict[str, list[float]](list), dict[str, str]()
    for metric in (metric for run in runs for metric in run.facts.metrics):
        samples[metric.name] += _known([metric.value])
        units.setdefault(metric.name, metric.unit)
    columns = {
        "median": np.array(list(map(_median, samples.values())), dtype=float),
        "unit": np.array(list(units.values()), dtype=object),
        "n": np.array(list(map(len, samples.values())), dtype=np.int64),
    }
    return frame(columns, names_index(list(samples), "metric"))


def _by_name(table: pd.DataFrame) -> dict[Hashable, dict[Hashable, Any]]:
    return {name: _plain(row) for name, row in rows_of(table).items()}


def _listed(table: pd.DataFrame) -> list[dict[Hashable, Any]]:
    """For a table with several keys, of which an empty one is unknown."""
    return [
        {name: part or None for name, part in zip(table.index.names, key, strict=True)} | _plain(row)
        for key, row in rows_of(table).items()
    ]


def _plain(row: Mapping[Any, Any]) -> dict[Hashable, Any]:
    """JSON has no NaN, and a median that is whole reads better as an integer."""

    def plain(value: Any) -> Any:
        if not isinstance(value, float):
            return value
        return int(value) if value.is_integer() else float(value) if abs(value) < float("inf") else None

    return {key: plain(value) for key, value in row.items()}
