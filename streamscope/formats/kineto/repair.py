"""Makes strict JSON of what Kineto writes. It copies names into the file without escaping them."""

import json
import re

from streamscope.formats.text import decode

_SOUND = rb'(?:[^"nNiI]++|"[ !#-\[\]-~]*+"|null)*+'
_SUSPECT = re.compile(rb'(%s)(?:("(?:[^"\\]++|\\.)*+")|([a-zA-Z]++(?:\(\w+\))?)|(.*))' % _SOUND, re.DOTALL)
_NOT_A_NUMBER = re.compile(rb"nan(\(\w+\))?|inf(inity)?|none", re.IGNORECASE)
_LITERAL_BACKSLASH = re.compile(r'(\\[\\"])|\\')
_NAME = re.compile(rb'("name"\s*:\s*")(.*?)("\s*(?:,\s*"\w+"\s*:|\}\s*$))', re.DOTALL)
_GAP = re.compile(rb'("(?:[^"\\]++|\\.)*+"?)|(:)\s*(?=[,}])|,\s*(?=[,}\]])', re.DOTALL)
_FLAT_NUMBER = re.compile(rb'"[\w ]+"\s*:\s*(?:-?\d+|\[[\d,\s]+\])(?=\s*[,}])')
_LAST_ARGS = re.compile(rb'"args"\s*:\s*\{(?!.*"(?:ph|ts)"\s*:)', re.DOTALL)


def with_strict_tokens(text: bytes) -> tuple[bytes, int]:
    """Mends strings and turns NaN into null. Also counts the strings that were mended."""
    mended = 0

    def strict(found: re.Match[bytes]) -> bytes:
        nonlocal mended
        before, string, word, _ = found.groups()
        if string and (sound := _mended_string(string)):
            mended += 1
            return before + sound
        if word and _NOT_A_NUMBER.fullmatch(word):
            return before.removesuffix(b"-") + b"null"
        return found[0]

    return _SUSPECT.sub(strict, text), mended


def _mended_string(string: bytes) -> bytes | None:
    try:
        json.loads(string.decode()).encode()
    except ValueError:
        text = decode(string)
    else:
        return None
    # One bad escape shows that the writer escaped nothing: the \n of torch\nn\cuda.py is no line end.
    for candidate in (text, _LITERAL_BACKSLASH.sub(lambda found: found[1] or r"\\", text)):
        try:
            value = json.loads(candidate, strict=False)
        except ValueError:
            continue
        return json.dumps(value.encode(errors="replace").decode()).encode()
    return None


def without_gaps(text: bytes) -> bytes:
    """Fills in missing values and drops spare commas."""
    return _GAP.sub(lambda found: found[1] or (b":null" if found[2] else b""), text)


def with_escaped_name(event: bytes) -> bytes:
    """For a name that holds quotes or ends in a backslash."""

    def escaped(found: re.Match[bytes]) -> bytes:
        return found[1] + json.dumps(decode(found[2]))[1:-1].encode() + found[3]

    return _NAME.sub(escaped, event, count=1)


def with_numeric_args(event: bytes) -> bytes:
    """Keeps only the numbers among an event's closing arguments, whose text may be beyond repair."""
    if not (args := _LAST_ARGS.search(event)):
        return event
    return event[: args.end()] + b",".join(_FLAT_NUMBER.findall(event, args.end())) + b"}}"
