"""Lets results show themselves in a notebook. This is the one import of `report` from below."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


class Displayed:
    def charts(self) -> "dict[str, Figure]":
        """The report's charts as plotly figures, by name. Those that lack data are left out."""
        from streamscope.report.notebook import figures

        return figures(self)

    def _repr_html_(self) -> str | None:
        from streamscope.report.notebook import frame

        return frame(self)
