"""The JSON objects in a text, which may hold several, bare nan and inf, and a program's other output."""

import json
import re
from typing import Any, TypeVar

import msgspec

from streamscope.files import Content
from streamscope.formats.text import decode, refusal

Document = TypeVar("Document")

_OPENING = re.compile(r'^[ \t]*\[?(\{)\s*"', re.MULTILINE)
_STRING_OR_BARE = re.compile(r'"(?:[^"\\\n]|\\.)*+"?|-?\b(?:nan(?:\(ind\))?|inf(?:inity)?\b)', re.IGNORECASE)
_DECODER = json.JSONDecoder(strict=False)


def has_key(text: str, key: str) -> bool:
    return re.search(rf'"{key}"\s*:', text) is not None


def read_documents(content: Content, key: str, shape: type[Document]) -> list[Document]:
    """Every object that starts a line and has the key."""
    text = _STRING_OR_BARE.sub(lambda m: m[0] if m[0][0] == '"' else "NaN", decode(content.data))
    try:
        documents = [msgspec.convert(found, shape, strict=False) for found in _objects(text, key)]
    except msgspec.ValidationError as error:
        cause = f"the JSON is not laid out as its tool writes it ({error})"
        raise refusal(content, cause, "export it again") from None
    except (ValueError, RecursionError) as error:
        cause = f"the JSON is damaged or cut short ({error})"
        raise refusal(content, cause, "check that the program that wrote it finished") from None
    if not documents:
        raise refusal(content, f'has no JSON object with "{key}" at its top level', "export it again")
    return documents


def _objects(text: str, key: str) -> list[dict[str, Any]]:
    objects, position = [], 0
    while opening := _OPENING.search(text, position):
        start = opening.start(1)
        try:
            found, position = _DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            is_a_logged_line = "\n" not in text[start : error.pos] and text.find("\n", start) >= 0
            if not is_a_logged_line or has_key(text[start : text.find("\n", start)], key):
                raise
            position = opening.end()
        else:
            if key in found:
                objects.append(found)
    return objects
