"""torch.profiler's traces, which Kineto writes as Chrome JSON."""

import re

from streamscope.files import Content
from streamscope.formats.kineto.assembly import assemble
from streamscope.formats.kineto.columns import collect
from streamscope.formats.kineto.document import Document
from streamscope.formats.text import as_utf8
from streamscope.trace.model import Recording

_OBJECT = re.compile(r'\s*\{\s*"')
_ARRAY = re.compile(r"\s*\[\s*\{")
_OWN_KEY = re.compile(r'"(traceEvents|deviceProperties|distributedInfo)"\s*:')
_PHASE = re.compile(r'"ph"\s*:\s*"')


def recognises(start: str) -> bool:
    if _ARRAY.match(start):
        return _PHASE.search(start) is not None
    return _OBJECT.match(start) is not None and _OWN_KEY.search(start) is not None


def read(content: Content) -> Recording:
    document = Document(as_utf8(content))
    return Recording((assemble(document, collect(document.batches())),), content.name)
