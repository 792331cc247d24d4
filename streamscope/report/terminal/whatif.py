"""A prediction in the terminal."""

from rich.console import Console
from rich.text import Text

from streamscope.analysis.replay.prediction import Prediction
from streamscope.report.numbers import UNKNOWN, format_change, format_duration
from streamscope.report.table import remarked_figures
from streamscope.report.terminal.console import printable
from streamscope.report.terminal.table import print_table


def print_prediction(console: Console, prediction: Prediction) -> None:
    scope = "total" if prediction.within is None else f"range {prediction.within}"
    runs = f", median of {prediction.runs} runs" if prediction.runs > 1 else ""
    console.print(Text(printable(f"{prediction.label}: {scope}{runs}"), style="bold"))
    print_table(console, remarked_figures("", _rows(prediction)))
    console.print(
        "\nThis predicts time, not safety: a wait may protect data. `streamscope check` looks for that."
    )


def _rows(prediction: Prediction) -> list[tuple[str, str, str]]:
    measured, replayed, predicted = prediction.measured_ns, prediction.replayed_ns, prediction.predicted_ns
    rows = [("Measured", format_duration(measured), "")]
    if replayed is None or predicted is None:
        return [*rows, ("Predicted", UNKNOWN, f"{prediction.reason}; measure with `try` or `sweep`")]
    span = f"{format_duration(prediction.low_ns)} to {format_duration(prediction.high_ns)}"
    rows.append(
        ("Replayed", format_duration(replayed), f"{_change(measured, replayed)} with nothing changed")
    )
    if untraced := prediction.untraced_ns:
        rows.append(
            ("Untraced", format_duration(untraced), f"{_change(replayed, untraced)} without the tracer")
        )
    change = _change(untraced or replayed, predicted)
    rows.append(("Predicted", format_duration(predicted), f"{change}, range {span}"))
    if prediction.tracer_ns:
        note = "of the gain is our stack walks going away; CUPTI's own cost was not measured"
        rows.append(("Tracer", format_duration(prediction.tracer_ns), note))
    return rows


def _change(old: int, new: int) -> str:
    return format_change(100 * (new - old) / old if old else None, 1)
