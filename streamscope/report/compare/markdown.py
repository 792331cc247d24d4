"""A comparison to paste into a pull request: one screen, with the rest folded away."""

from collections.abc import Container, Iterable, Iterator
from dataclasses import replace

from streamscope.comparison.caveats import listed
from streamscope.comparison.gate import GATED_GROUPS, Gate
from streamscope.comparison.result import Comparison
from streamscope.report.compare.blame import reasons
from streamscope.report.compare.cells import row_change_text
from streamscope.report.compare.tables import View, build_tables, headlines, legend, rest_note
from streamscope.report.markdown import code, folded, text
from streamscope.report.names import shorten
from streamscope.report.table import Column, Table
from streamscope.wording import counted

_NAME_WIDTH = 80
_OPEN_ROWS, _OPEN_WARNINGS = 8, 3


def comparison_markdown(comparison: Comparison, view: View, gate: Gate | None = None) -> str:
    blocks = []
    for headline, candidate in zip(headlines(comparison), comparison.candidates, strict=True):
        why = text(reasons(candidate, comparison.threshold))
        blocks.append(f"**{text(headline)}**" + f"<br>{why}" * bool(why))
    if gate:
        blocks.append(text(gate.message[0].upper() + gate.message[1:]))
    tables = list(build_tables(comparison, view))
    brief = tables if view.top is not None else build_tables(comparison, replace(view, top=_OPEN_ROWS))
    if lead := next((table for table in brief if table.subject), None):
        more = f"And {counted(lead.hidden, 'more row')}." if lead.hidden else ""
        blocks += ["\n".join(_table(lead)), rest_note(lead) if lead in tables else more]
    blocks += _worse_elsewhere(comparison, lead.names if lead else [])
    blocks += _warnings(comparison.warnings)
    if rest := [table for table in tables if table != lead]:
        blocks.append(folded(f"Details in {counted(len(rest), 'table')}", map(_section, rest)))
    return "\n\n".join(filter(None, [*blocks, legend(comparison)]))


def _worse_elsewhere(comparison: Comparison, shown: Container[str]) -> Iterator[str]:
    """The regressions that a gate would fail on, where their rows are folded away or cut."""
    for candidate in comparison.candidates:
        gated = (row for row in candidate.rows.values() if row.group in GATED_GROUPS)
        if worse := [row for row in gated if row.verdict == "worse" and row.name not in shown]:
            worse.sort(key=lambda row: -row.loss(row.percent or 0))
            changes = listed([f"{row.name} ({row_change_text(row)})" for row in worse])
            yield text(f"Outside this table, {candidate.label} is worse in {changes}.")


def _section(table: Table) -> str:
    return "\n\n".join(
        filter(None, [f"#### {text(table.title)}", "\n".join(_table(table)), rest_note(table)])
    )


def _warnings(warnings: Iterable[str]) -> Iterator[str]:
    lines = [f"**Warning:** {text(warning)}" for warning in warnings]
    if lines:
        yield "> " + "<br>".join(lines[:_OPEN_WARNINGS])
    if rest := lines[_OPEN_WARNINGS:]:
        yield folded(f"<b>{counted(len(rest), 'more warning')}</b>", [f"> {line}" for line in rest])


def _table(table: Table) -> Iterator[str]:
    columns = table.columns
    yield _line(["name", *(text(f"{column.side} {column.header}".strip()) for column in columns)])
    yield _line(["---", *("--:" if column.kind == "figure" else "---" for column in columns)])
    short = shorten(table.names, _NAME_WIDTH)
    for number, name in enumerate(table.names):
        first = "&emsp;" * table.depth(name) + code(short[name])
        yield _line([first, *(_cell(column, number) for column in columns)])


def _line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _cell(column: Column, row: int) -> str:
    cell = column.cells[row]
    if column.kind == "verdict" and cell in ("better", "worse"):
        return f"**{cell}**"
    return cell[0] + text(cell[1:]) if cell.startswith(("+", "-")) else text(cell)
