"""The page's words and tables. They come from the terminal's views, so that both always say the same."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from msgspec import structs

from streamscope.analysis.summary.digests import digest
from streamscope.analysis.sweep.curves import Sweep, point_name
from streamscope.api.sides import Side
from streamscope.comparison.result import Candidate, Comparison
from streamscope.errors import Notice
from streamscope.report import sweep_words
from streamscope.report.compare import cells
from streamscope.report.compare.tables import View, build_tables, legend
from streamscope.report.html.findings import Explained
from streamscope.report.html.verdict import comparison_verdict, summary_verdict
from streamscope.report.numbers import format_change, format_duration
from streamscope.report.rank_words import rank_table, rank_verdict
from streamscope.report.sides import brief_labels, is_predicted, marked_label, sweeps_of
from streamscope.report.summary_tables import Json, description, overview, summary_tables
from streamscope.report.table import Table, from_rows
from streamscope.trace.facts import Facts
from streamscope.trace.ranks import ranks_of_runs

_MOST_ROWS = 5000
_MOST_CAUSES = 3


@dataclass(frozen=True)
class Headline:
    sentence: str
    total: str = ""
    verdict: str = ""
    outcome: str = ""
    causes: str = ""


@dataclass(frozen=True)
class Content:
    title: str
    headlines: list[Headline]
    notes: list[str]
    warnings: list[Notice]
    tables: list[Table]  # the main one first
    legend: str = ""


def comparison_content(comparison: Comparison, sides: Sequence[Side]) -> Content:
    candidates = comparison.candidates
    tables = list(build_tables(comparison, View(top=_MOST_ROWS)))
    if any(table.subject == "benchmark" for table in tables):  # the worst case leads the page
        ranked = build_tables(comparison, View(sort="worst", top=_MOST_ROWS))
        first = next(table for table in ranked if table.subject == "benchmark")
        tables = [first, *(table for table in tables if table.subject != "benchmark")]
    minor = {text.at(side.label) for side in sides for text in side.measurements.warnings}
    runs = " or ".join(dict.fromkeys(map(cells.runs_text, candidates)))
    brief = brief_labels([side.label for side in sides])
    return Content(
        title=f"{marked_label(sides[0])} → {', '.join(map(marked_label, sides[1:]))} · {runs}",
        headlines=[
            _headline(one, side, brief[side.label]) for one, side in zip(candidates, sides[1:], strict=True)
        ],
        notes=[f"{side.label}: {line}" for side in sides for line in _sweep_conclusions(side)],
        # The page folds all but the first away, and a defect or a difference between the sides matters most.
        warnings=sorted(comparison.warnings, key=minor.__contains__),
        tables=tables,
        legend=legend(comparison),
    )


def _headline(candidate: Candidate, side: Side, subject: str) -> Headline:
    total, predicted = candidate.total, is_predicted(side)
    sentence = comparison_verdict(subject, candidate, predicted)
    if total is None or total.percent is None:
        return Headline(sentence)
    old, new = (cells.value_text(value, total.unit) for value in (total.old, total.new))
    verdict, words = ("predicted",) * 2 if predicted else (total.verdict, cells.verdict_text(total))
    causes = ", ".join(filter(None, cells.cause_texts(total, _MOST_CAUSES)))
    return Headline(
        sentence,
        total=f"Total {old} → {new}",
        verdict=verdict,
        outcome=f"{format_change(total.percent)}, {words}",
        causes=f"Why: {causes}" if causes and verdict not in ("same", "unsure") else "",
    )


def _sweep_conclusions(side: Side) -> list[str]:
    """Of pooled sweeps, those of the first."""
    return [
        " ".join([f"{curve.name}:"] * bool(curve.name) + sweep_words.sentences(curve))
        for sweep in sweeps_of(side)[:1]
        for curve in sweep.curves
    ]


def _sweep_content(sweep: Sweep) -> Content:
    headlines, notes = [], []
    tables: dict[tuple[str, ...], list[Sequence[str]]] = {}  # curves with the same columns share one
    for curve in sweep.curves:
        first, *rest = (
            f"{curve.name}: {text}" if curve.name else text for text in sweep_words.sentences(curve)
        )
        headlines.append(Headline(first))
        notes += rest
        notes += [
            f"Last output with {point_name(curve.name, point.sessions)}: {' | '.join(point.output)}"
            for point in curve.points
            if point.output
        ]
        columns = sweep_words.table(curve).columns
        names = [point_name(curve.name, point.sessions) for point in curve.points]
        rows = zip(names, *(column.cells for column in columns), strict=True)
        tables.setdefault(tuple(column.header for column in columns), []).extend(rows)
    shown = [Table("Points", *from_rows(headers, rows)) for headers, rows in tables.items()]
    return Content(sweep.label, headlines, notes, list(sweep.warnings), shown)


def _description(side: Side, summary: Json) -> list[str]:
    facts, runs = side.measurements.facts, summary["runs"]
    if not (ranks := len(set(ranks_of_runs(facts)))):
        return list(description(summary, facts))
    labels = {key: value for key, value in facts[0].labels.items() if key != "rank"}  # not the job's
    *command, line = description(summary, [structs.replace(facts[0], labels=labels)])
    return [*command, line.replace(f"{runs} runs", f"{runs} runs of " * (runs > ranks) + f"{ranks} ranks", 1)]


def summary_content(side: Side, explained: Explained) -> Content:
    if len(sweeps := sweeps_of(side)) == 1:
        return _sweep_content(sweeps[0])
    summary = digest(side.recording or side.measurements, side.selection).to_json()
    notes, bound = _description(side, summary), explained.bound
    tables = summary_tables(summary)
    if any(summary[key] for key in ("total_ns", "wall_ns", "gpu_span_ns", "blocked_ns")):
        tables.insert(1 if summary["stages"] else 0, overview(summary))
    if ranks := rank_table(summary):
        tables.insert(0 if len(summary["ranks"]) > 1 else 1, replace(ranks, title="Ranks"))
    if not (explained.diagnosis and explained.diagnosis.job):  # or the findings say it
        notes += filter(None, [" ".join(rank_verdict(summary))])
    total, verdict = summary["total_ns"], summary_verdict(summary)
    figure = f"Total {format_duration(total)}" if total else ""
    return Content(
        title=marked_label(side),
        headlines=[Headline(bound or verdict, figure, causes=verdict if bound else "")],
        notes=notes,
        warnings=summary["warnings"],
        tables=[table.head(_MOST_ROWS) for table in tables],
    )


_FACTS: dict[str, Callable[[Facts], str | None]] = {
    "Command": lambda facts: shlex.join(facts.command),
    "Recorded by": lambda facts: facts.source,
    "GPU": lambda facts: ", ".join(dict.fromkeys(device.name for device in facts.devices if device.name)),
    "Driver": lambda facts: facts.driver,
    "CUPTI": lambda facts: facts.cupti,
    "Labels": lambda facts: ", ".join(f"{key}={value}" for key, value in facts.labels.items()),
}


def provenance(sides: Sequence[Side]) -> dict[str, list[str]]:
    """What was run and where: for each fact that some side knows, a cell per side."""
    rows = {
        name: ["; ".join(dict.fromkeys(filter(None, map(read, side.measurements.facts)))) for side in sides]
        for name, read in _FACTS.items()
    }
    rows["Only within"] = [side.selection.within or "" for side in sides]
    return {name: row for name, row in rows.items() if any(row)}
