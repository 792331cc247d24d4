"""The HTML report: one file that opens with no server or network."""

from streamscope.report.html.page import check_output, write_report

__all__ = ["check_output", "write_report"]
