"""Call sites: which frame of a stack to show, what tells two apart, and which ones a user means."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from streamscope.trace.arrays import codes, ints, labels
from streamscope.trace.cuda_api import plain_name, role_of
from streamscope.trace.linking import distinct_rows
from streamscope.trace.model import Trace
from streamscope.trace.tables import NONE, Ints

_CUDA_MODULE = re.compile(
    r"(^|/)lib(cuda|cudart|cupti|cublas(Lt)?|cudnn\w*|cufftw?|cusparse(Lt)?|cusolver(Mg)?|curand|cutensor"
    r"|cufile|nccl|npp\w*|nvrtc|nvJitLink|nvjpeg|nvcuvid|nvidia|nvToolsExt|streamscope\w*)([-.][^/]*)?$"
)
_CUDA_INTERNAL = re.compile(r"libcudart_static_|_*cudart(\d|::)|__cuda|__nv_|__(wrapper__)?device_stub_")
_CUDA_API = re.compile(r"(cuda|cu|cupti|cublas|cudnn|cufft|curand|cusolver|cusparse|nccl)[A-Z]\w*$")
_CUDA_FILE = re.compile(r"(^|/)(cuda_runtime(_api)?\.h|crt/\w+\.h(pp)?)$|\.cudafe1\.stub\.c$")
_LIBRARY_FUNCTION = re.compile(
    r"(thrust|cub|rmm|cuda|std|__gnu_cxx|__cxxabiv1)::|_?Py[A-Za-z]*_|__libc_|(_start|start_thread|_*clone3?)$"
)
_LIBRARY_FILE = re.compile(
    r"(^|/)(thrust|cub|rmm)/.*\.(h|hpp|inl|cuh)$|/(libcudacxx|include/cccl|include/cuda|cuda/std)/"
    r"|/(cuda(-[\d.]+)?(/[\d.]+)?(/bin/\.\.)?|targets/[^/]+)/+include/"
    r"|^/usr/include/|/include/c\+\+/|/lib/gcc/|/libstdc\+\+-v3/|(^|/)(sysdeps|nptl|csu)/"
    r"|/lib(64)?/python\d[\d.]*t?/|^<frozen "
)
_SYSTEM_MODULE = re.compile(
    r"(^|/)((lib(c|m|dl|rt|pthread|stdc\+\+|c\+\+(abi)?|gcc_s|gomp|ffi)|ld)([-.][^/]*)?"
    r"|(lib)?python[\d.]*t?(\.so[\d.]*)?)$|/lib-dynload/"
)
_INSTALLED = re.compile(r"(^|/)(site|dist)-packages/")
_OUR_WORKLOADS = re.compile(r"(^|/)streamscope/workloads/")
_OUR_PACKAGE = re.compile(r"(^|/)streamscope/(__main__|(api|recording|cli|experiment)/[\w/]+)\.py$")
_INNERMOST_BRACKETS = re.compile(r"<[^<>]*>|\([^()]*\)")


class Frame(NamedTuple):
    function: str
    file: str
    line: int
    module: str
    offset: int

    @property
    def label(self) -> str:
        """file.cu:212, or module+0xoffset where there is no debug information."""
        if self.file:
            return _base_name(self.file) + (f":{self.line}" if self.line > 0 else "")
        if self.module:
            return _base_name(self.module) + ("" if self.offset == NONE else f"+{self.offset:#x}")
        return self.function or "unknown"

    @property
    def place(self) -> "Place":
        if self.file:
            return Place(_normal(self.file), self.line)
        return Place(_base_name(self.module), self.offset) if self.module else Place(self.function, NONE)


class Place(NamedTuple):
    """What is the same in every executable that shares the code: a line, or else an offset in a module."""

    path: str
    position: int


class Sites:
    """The stacks of a trace, read as they are asked for. `trace.index(Sites, hide)` builds one once.

    `hide` holds regular expressions for the functions, files and modules that are not to be shown.
    """

    def __init__(self, trace: Trace, hide: Sequence[str]) -> None:
        self._table, self._site = trace.frames, ints(trace.frames, "site")
        self._hide = [re.compile(pattern) for pattern in hide]
        self._shown, self._matches = dict[int, Frame | None](), dict[str, frozenset[Frame]]()

    @cached_property
    def _frames(self) -> tuple[list[Frame], Ints]:
        """The distinct frames, and which of them each row is."""
        table, texts = self._table, ("function", "file", "module")
        columns = {name: (codes if name in texts else ints)(table, name) for name in Frame._fields}
        number, firsts = distinct_rows(*columns.values())
        fields = {name: values[firsts] for name, values in columns.items()}
        fields |= {name: np.array(labels(table, name), dtype=object)[fields[name]] for name in texts}
        return list(map(Frame, *(values.tolist() for values in fields.values()))), number

    @cached_property
    def _labels(self) -> dict[Frame, str]:
        return distinct_labels(self._frames[0])

    @cached_property
    def _names(self) -> list[tuple[Frame, str]]:
        return [(frame, frame.label) for frame in self._frames[0]]

    def stack(self, site: int) -> list[Frame]:
        """Innermost first. Empty for NONE."""
        frames, number = self._frames
        first, last = self._site.searchsorted([site, site + 1])
        return [frames[one] for one in number[first:last].tolist()]

    def shown(self, site: int) -> Frame | None:
        """The first frame that the user wrote."""
        if site not in self._shown:
            self._shown[site] = _shown(stack, self._hide) if (stack := self.stack(site)) else None
        return self._shown[site]

    def label(self, frame: Frame) -> str:
        """Differs from place to place in this trace."""
        return self._labels[frame]

    def labels(self, sites: Iterable[int]) -> list[str]:
        """Of the sites' shown frames, each once, in order."""
        return list(dict.fromkeys(map(self.label, filter(None, map(self.shown, sites)))))

    def frames_at(self, wanted: str) -> frozenset[Frame]:
        """Those that `is_at` matches. A * that is part of a name here, as in f<int*>, is no wildcard."""
        if wanted not in self._matches:
            near = (frame for frame, label in self._names if label in wanted or wanted in frame.function)
            found = frozenset(frame for frame in near if _is_named(frame, wanted))
            if not found and "*" in wanted:
                found = frozenset(frame for frame in self._frames[0] if is_at(frame, wanted))
            self._matches[wanted] = found
        return self._matches[wanted]

    def at(self, wanted: str) -> Ints:
        """The sites whose stack has one of `frames_at(wanted)`."""
        return self.through(self.frames_at(wanted).__contains__)

    def through(self, test: Callable[[Frame], object]) -> Ints:
        """The sites whose stack has a frame that passes the test."""
        frames, number = self._frames
        return np.unique(self._site[np.fromiter(map(test, frames), bool, len(frames))[number]])


def shown_frames(frames: pd.DataFrame, hide: Sequence[str] = ()) -> dict[int, Frame]:
    """The frame to show for every site, as `Sites.shown` gives it."""
    sites = Sites(Trace(frames=frames), hide)
    return {site: frame for site in frames["site"].unique().tolist() if (frame := sites.shown(site))}


def distinct_labels(frames: Iterable[Frame]) -> dict[Frame, str]:
    """Each frame's label, with as many folders in front as tell a/utils.py:10 from b/utils.py:10."""
    paths, labels = defaultdict[str, dict[Frame, list[str]]](dict), dict[Frame, str]()
    for frame in frames:
        paths[frame.label][frame] = _normal(frame.file or frame.module).split("/")
    for label, alike in paths.items():
        distinct, depth = len(set(map(tuple, alike.values()))), 1
        while len({tuple(path[-depth:]) for path in alike.values()}) < distinct:
            depth += 1
        labels |= {frame: "/".join([*path[-depth:-1], label]) for frame, path in alike.items()}
    return labels


def is_at(frame: Frame, wanted: str) -> bool:
    """`wanted` is a label with any of its folders in front, or a function. * stands for any text."""
    if _is_named(frame, wanted):
        return True
    names = (frame.label, frame.function.partition("(")[0]) if "*" in wanted else ()
    return any(name and fnmatchcase(name, wanted) for name in names)


def _is_named(frame: Frame, wanted: str) -> bool:
    folder = posixpath.dirname(_normal(frame.file or frame.module))
    at_line = f"/{folder}/{frame.label}".endswith("/" + _normal(wanted).lstrip("/"))
    return at_line or wanted == frame.label or is_called(frame.function, wanted)


def is_called(function: str, wanted: str) -> bool:
    """The whole name, or the name without its return type, namespaces, template or call arguments."""
    if not wanted or wanted not in function:
        return False
    bare = re.split(r"[<(]|\[abi:", function.replace("(anonymous namespace)", "anonymous"))[0].strip()
    return wanted in (function, bare) or bare.endswith(tuple(mark + wanted for mark in ("::", " ", ".")))


def _shown(stack: list[Frame], hide: list[re.Pattern[str]]) -> Frame:
    outside = outside_cuda(stack)
    in_python = any(frame.file and not frame.module for frame in stack)
    # The user wrote aten::item, not the aten::_local_scalar_dense inside it.
    operators = [depth for depth, frame in enumerate(outside) if frame.function.startswith("aten::")]
    written = max(operators, default=0)
    for frame in (frame for depth, frame in enumerate(outside) if frame.file or depth >= written):
        texts = (frame.function, frame.file, frame.module, frame.label)
        hidden = any(text and pattern.search(text) for pattern in hide for text in texts)
        # Below Python, native code without source lines says less than the Python line does.
        if not hidden and not is_library(frame) and (frame.file or not in_python):
            return frame
    return outside[written] if outside else stack[-1]


def outside_cuda(stack: list[Frame]) -> list[Frame]:
    last = max((depth for depth, frame in enumerate(stack) if _is_cuda(frame)), default=-1)
    outside, stub = [], ""
    for depth, frame in enumerate(stack):
        # A static runtime has nameless frames, and nvcc gives each kernel a host function of its name.
        nameless = depth < last and not frame.function and not frame.file
        if _is_cuda(frame) or nameless:
            stub = frame.function if "device_stub_" in frame.function else stub
            continue
        name = bare_name(frame.function).rpartition("::")[2] if stub else ""
        if not (name and re.search(rf"({len(name)}|stub_){re.escape(name)}", stub)):
            outside.append(frame)
        stub = ""
    return outside


@lru_cache(maxsize=1 << 16)
def _is_cuda(frame: Frame) -> bool:
    name = bare_name(frame.function)
    if _CUDA_MODULE.search(frame.module) or _CUDA_FILE.search(frame.file) or _CUDA_INTERNAL.match(name):
        return True
    # Users name their own helpers cudaCheck or cudaMallocOrDie, but those come with a source file.
    is_api = _CUDA_API.match(name) is not None
    return is_api and (not frame.file or (role_of(plain_name(name)) != "other" and is_library(frame)))


@lru_cache(maxsize=1 << 16)
def is_library(frame: Frame) -> bool:
    if _OUR_WORKLOADS.search(frame.file):
        return False
    return bool(
        _LIBRARY_FUNCTION.match(bare_name(frame.function))
        or _LIBRARY_FILE.search(frame.file)
        or _OUR_PACKAGE.search(frame.file)
        or _SYSTEM_MODULE.search(frame.module)
        or _INSTALLED.search(frame.file)
        or _INSTALLED.search(frame.module)
    )


def bare_name(function: str) -> str:
    """The qualified name alone, since a user's function may well take or return a library's types."""
    name, removed = function, 1
    while removed:
        name, removed = _INNERMOST_BRACKETS.subn("", name)
    words = re.split(r"\boperator\b|\{| \[|\[abi:| const\b(?=$|::)", name)[0].split()
    return words[-1].lstrip(":*&") if words else ""


@lru_cache(maxsize=1 << 12)
def _normal(path: str) -> str:
    return posixpath.normpath(path.replace("\\", "/"))


def _base_name(path: str) -> str:
    return re.split(r"[/\\]", path)[-1]
