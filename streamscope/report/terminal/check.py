"""What `check` prints."""

from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from streamscope.analysis.check.safety import Hazard, Safety
from streamscope.report.numbers import format_value
from streamscope.report.table import Column, Table, from_rows
from streamscope.report.terminal.console import VERDICT_STYLES, printable
from streamscope.report.terminal.table import print_table
from streamscope.wording import counted


def print_safety(console: Console, safety: Safety) -> None:
    errors = sum(hazard.severity == "error" for hazard in safety.hazards)
    headline = f"{counted(errors, 'error')} and {counted(len(safety.hazards) - errors, 'warning')}"
    headline = headline if safety.hazards else "No hazard found"
    suppressed = f", {safety.suppressed:,} suppressed" if safety.suppressed else ""
    processes = counted(safety.processes, "process", "processes")
    console.print(Text(f"{headline} in {processes}{suppressed}", "bold"))
    for hazard in safety.hazards:
        _print_hazard(console, hazard)
    if safety.syncs:
        rows = [(f"{s.site} {s.api}", f"{s.count:,}", s.verdict, s.reason) for s in safety.syncs]
        columns = [Column("Calls"), Column("Verdict", kind="verdict"), Column("Why", kind="remark")]
        print_table(console, Table("Sync", *from_rows(columns, rows)))
    console.print(f"\ncheck cannot see {', '.join(safety.cannot_see[:-1])}, or {safety.cannot_see[-1]}.")


def _print_hazard(console: Console, hazard: Hazard) -> None:
    is_race = hazard.kind == "race"
    place = f"{hazard.copy_site} and {hazard.access_site}" if is_race else f"the copy at {hazard.copy_site}"
    title = f" {hazard.kind}: {printable(place)}, {counted(hazard.count, 'time')}"
    console.print(Text.assemble("\n", (hazard.severity, VERDICT_STYLES[hazard.severity]), title))
    where = f" at {hazard.access_site}" if hazard.access_site else ""
    problem = f"{hazard.problem.capitalize()}{where} before the host had seen the copy end"
    memory = f"{counted(hazard.bytes, 'byte')} of {hazard.memory} memory"
    if block := hazard.allocation:
        memory += f", at offset {block.offset:,} of the {format_value(block.bytes, 'bytes')} allocated"
        memory += f" at {block.site}" if block.site else ""
    streams = (" and " if is_race else ", ").join(map(str, dict.fromkeys(hazard.streams)))
    plural = "s" if is_race and len(set(hazard.streams)) > 1 else ""
    lines = [
        f"{hazard.problem if is_race else problem}.",
        f"{memory}, on stream{plural} {streams}.",
        hazard.remedy,
    ]
    if hazard.severity == "warning":
        lines[1] += " It works today only because the driver stages such memory."
    console.print(Padding("\n".join(map(printable, lines)), (0, 0, 0, 2), expand=False))
