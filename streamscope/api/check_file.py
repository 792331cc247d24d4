"""Reads what `check -o` wrote."""

from pathlib import Path
from typing import Any

import msgspec

from streamscope.analysis.safety import FORMAT, VERSION, Safety
from streamscope.errors import StreamscopeError
from streamscope.files import read_content
from streamscope.formats.text import decode

_REMEDY = "write one with streamscope check -o CHECK.json -- COMMAND"


def read_check(path: Path) -> Safety:
    try:
        document: Any = msgspec.json.decode(decode(read_content(path).data))
    except (msgspec.DecodeError, RecursionError) as error:
        raise StreamscopeError(f"{path}: is not whole JSON ({error}); {_REMEDY}") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT or "syncs" not in document:
        raise StreamscopeError(f"{path}: is not a result of check; {_REMEDY}")
    if document.get("version") != VERSION:
        raise StreamscopeError(
            f"{path}: is from another version of check; upgrade streamscope, or check again"
        )
    try:
        return msgspec.convert(document, Safety)
    except msgspec.ValidationError as error:
        raise StreamscopeError(f"{path}: is damaged ({error}); {_REMEDY}") from None
