"""Lets results show themselves in a notebook. This is the one import of `report` from below."""

from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


class Inputs(NamedTuple):
    """What a result was made from, which its report draws. The types belong to higher layers."""

    recording: Any = None
    selection: Any = None
    sides: tuple[Any, ...] = ()


class Displayed:
    def charts(self) -> "dict[str, Figure]":
        """The report's charts as plotly figures, by name. Those that lack data are left out."""
        from streamscope.report.notebook import figures

        return figures(self, self._inputs())

    def _repr_html_(self) -> str | None:
        from streamscope.report.notebook import frame

        return frame(self, self._inputs())

    def _inputs(self) -> Inputs:
        raise NotImplementedError
