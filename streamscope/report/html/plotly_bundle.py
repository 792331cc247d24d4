"""plotly.js, from the plotly package. The page carries it compressed, and runs it when a chart is needed."""

import base64
import zlib
from functools import cache
from importlib.resources import files
from importlib.util import find_spec


@cache
def plotly_bundle() -> str | None:
    if find_spec("plotly") is None:
        return None
    source = (files("plotly") / "package_data" / "plotly.min.js").read_bytes()
    return base64.b64encode(zlib.compress(source)).decode()
