"""Puts the report together and writes it."""

import gzip
import zlib
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

import jinja2
from markupsafe import Markup

from streamscope.api.sides import Side
from streamscope.comparison.result import Comparison
from streamscope.files import atomic_write, check_writable
from streamscope.report.html import scripts
from streamscope.report.html.content import comparison_content, provenance, summary_content
from streamscope.report.html.timeline import build_timeline
from streamscope.report.names import shorten
from streamscope.report.terminal import printable

_OPENING = b'<!doctype html>\n<html lang="en" data-generator="streamscope">\n'
_STYLE_SHEETS = ("report.css", "timeline.css")


def check_output(path: Path, force: bool) -> None:
    """An earlier report may be replaced, since it can be made again. Any other file needs `force`."""
    check_writable(path, overwrite=force or _is_report(path))


def _is_report(path: Path) -> bool:
    try:
        if not path.is_file():
            return False
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            return file.read(len(_OPENING)) == _OPENING
    except (OSError, EOFError, zlib.error):
        return False


def write_report(path: Path, sides: Sequence[Side], comparison: Comparison | None) -> list[str]:
    """Without a comparison, shows the summary of the one side. Returns the timeline's own warnings."""
    content = summary_content(sides[0]) if comparison is None else comparison_content(comparison)
    timeline = build_timeline(sides)
    import_map = scripts.import_map()
    page = _templates().get_template("report.html")
    text = page.render(
        content=content,
        timeline=timeline,
        labels=[side.label for side in sides],
        provenance=provenance(sides),
        styles=Markup("".join((files(__package__) / name).read_text("utf-8") for name in _STYLE_SHEETS)),
        import_map=Markup(import_map),
        entry=Markup(scripts.ENTRY),
        policy=scripts.content_policy(import_map, scripts.ENTRY),
    )
    with atomic_write(path) as file:
        file.write(_OPENING + text.encode())
    return timeline.warnings


def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("streamscope.report.html"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["shorten"] = shorten
    return environment
