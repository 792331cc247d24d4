"""GPU time by operator, by nn.Module and by function, with the meanings of torch's `key_averages()`.

A profiler's file times each operator. Our own recordings have only the stack of each launch, which tells
the GPU time of an operator but neither how often it was called nor how long it held the host.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TypeVar

import numpy as np
import pandas as pd
from msgspec import Struct, structs

from streamscope.errors import Notice
from streamscope.trace.arrays import codes, ints, labels, matching, times
from streamscope.trace.intervals import Flags, sum_by_group
from streamscope.trace.library_frames import function_name, library_frame
from streamscope.trace.linking import pair_key
from streamscope.trace.model import Trace
from streamscope.trace.nesting import innermost_marked, nesting, subtree_sums
from streamscope.trace.sites import Sites
from streamscope.trace.stack_names import functions_of, modules_of, operators_of
from streamscope.trace.tables import NONE, Ints, take, text_from_codes

Names = Callable[[int], list[str]]  # those in the stack of a site, innermost first
Key = TypeVar("Key", str, tuple[str, str])

_EVALUATE = "autograd::engine::evaluate_function: "  # a backward function, and the sums of its gradients
_BACKWARD_NAME = re.compile(r"(\w+?)Backward\d*")
_DIFFERENTIATES = re.compile(f"{_EVALUATE}(?!.*AccumulateGrad)")


class Cost(Struct, frozen=True, kw_only=True):
    """Sums over all calls. Work that runs side by side counts in full. None means unknown."""

    count: int | None = None
    gpu_ns: int | None  # of the work launched inside it
    self_gpu_ns: int | None  # of the work launched in no other operator, module or function inside it
    host_ns: int | None = None
    backward_gpu_ns: int | None = None  # of the backward functions of the operators inside it


class Operators:
    """`trace.index(Operators, hide)` shares one. Each table has the largest `gpu_ns` first."""

    def __init__(self, trace: Trace, hide: Sequence[str] = ()) -> None:
        self._trace, self._hide = trace, tuple(hide)
        self._timed = trace.count("operators") > 0

    @cached_property
    def by_name(self) -> dict[str, Cost]:
        if not self._timed:
            return _with_backward_by_name(self._by_stack(self._launched_in))
        table = self._trace.operators
        names, backward = labels(table, "name"), self._backward(self._launched_in)
        costs = self._costs(codes(table, "name"), len(names))
        found = _ranked({
            name: Cost(**cost, backward_gpu_ns=backward[name])
            for name, cost in zip(names, costs, strict=True)
            if cost["count"]
        })  # fmt: skip
        return found if self._tied_ns else _with_backward_by_name(found)

    @cached_property
    def by_shapes(self) -> dict[tuple[str, str], Cost]:
        """By name and input shapes. Empty unless the profiler was told to `record_shapes`."""
        table = self._trace.operators
        if not self._timed or not any(shapes := labels(table, "shapes")):
            return {}
        names = labels(table, "name")
        group, keys = pd.factorize(pair_key(codes(table, "name"), codes(table, "shapes")))
        return _ranked({
            (names[key >> 32], shapes[key & 0xFFFFFFFF]): Cost(**cost)
            for key, cost in zip(keys.tolist(), self._costs(group, len(keys)), strict=True)
            if cost["count"]
        })  # fmt: skip

    @cached_property
    def by_module(self) -> dict[str, Cost]:
        return self._by_stack(lambda site: modules_of(self._sites.stack(site)))

    @cached_property
    def by_function(self) -> dict[str, Cost]:
        return self._by_stack(lambda site: functions_of(self._sites, site))

    def of_work(self, *, outermost: bool = False) -> "pd.Categorical[str]":
        """For each row of `trace.work`, the innermost operator around its launch, or "" if none is known."""
        if self._timed:
            table, tree = self._trace.operators, self._tree
            rows = self._around_work(tree.outer == NONE) if outermost else tree.of_work
            return text_from_codes(take(codes(table, "name"), rows), [*labels(table, "name"), ""])
        which, sites = pd.factorize(self._site_of_work)
        stacks = (self._launched_in(site) or [""] for site in sites.tolist())
        return text_from_codes(which, [names[-1 if outermost else 0] for names in stacks])

    @property
    def lacks_stacks(self) -> bool:
        """Whether operators are told from stacks, and some launches with GPU time have none."""
        return not self._timed and bool(self._duration[self._site_of_work == NONE].any())

    @cached_property
    def warnings(self) -> list[Notice]:
        if not self.by_name and not self.by_function:
            return []
        known = ints(self._trace.work, "call") if self._timed else self._site_of_work
        lack = "is not in the trace" if self._timed else "has no stack"
        left_out = {f"times by operator leave out {{}} of GPU time, whose launch {lack}": known == NONE}
        if self._tied_ns:
            backward = matching(self._trace.operators, "name", _DIFFERENTIATES.match)
            untied = (self._around_work(backward) != NONE) & (self._forward_site_of_work == NONE)
            left_out["backward work with {} of GPU time has no forward operator in the trace"] = untied
        shares = {
            text: self._duration[work].sum() / max(self._duration.sum(), 1) for text, work in left_out.items()
        }
        return [
            Notice(text.format(f"{share:.0%}" if share >= 0.01 else "under 1%"))
            for text, share in shares.items()
            if share
        ]

    @cached_property
    def _tree(self) -> "_Tree":
        return _Tree(self._trace)

    @property
    def _sites(self) -> Sites:
        return self._trace.index(Sites, self._hide)

    @cached_property
    def _duration(self) -> Ints:
        return ints(self._trace.work, "end") - ints(self._trace.work, "start")

    @cached_property
    def _site_of_work(self) -> Ints:
        return take(ints(self._trace.calls, "site"), ints(self._trace.work, "call"))

    @cached_property
    def _launched_ns(self) -> dict[int, int]:
        """By the site of the launch. Empty where only copies have one, as in a recording of version 1."""
        trace = self._trace
        if not trace.count("frames") or not trace.count("work"):
            return {}
        if not self._timed and trace.facts.launch_stacks is None:
            kernels = codes(trace.work, "kind") == labels(trace.work, "kind").index("kernel")
            if (self._site_of_work[kernels] == NONE).any():
                return {}
        return _sums_by_site(self._site_of_work, self._duration)

    @cached_property
    def _tied_ns(self) -> dict[int, int]:
        """Backward work, by the site of its forward operator."""
        return _sums_by_site(self._forward_site_of_work, self._duration) if self._timed else {}

    @cached_property
    def _forward_site_of_work(self) -> Ints:
        site = ints(self._trace.operators, "site")
        return take(site, self._around_work(site != NONE))

    def _around_work(self, marked: Flags) -> Ints:
        """For each operation, the innermost marked operator around its launch."""
        return take(innermost_marked(self._tree.outer, marked), self._tree.of_work)

    def _launched_in(self, site: int) -> list[str]:
        """Outside PyTorch, a library's function stands for an operator."""
        stack = self._sites.stack(site)
        if (operators := operators_of(stack)) or (shown := self._sites.shown(site)) is None:
            return operators
        frame = library_frame(stack, shown)
        return [function_name(frame)] if frame else []

    def _backward(self, names_in: Names) -> Counter[str]:
        total = Counter[str]()
        for site, time in self._tied_ns.items():
            total.update(dict.fromkeys(names_in(site), time))
        return total

    def _by_stack(self, names_in: Names) -> dict[str, Cost]:
        total, own = Counter[str](), Counter[str]()
        for site, time in self._launched_ns.items():
            if names := names_in(site):
                total.update(dict.fromkeys(names, time))
                own[names[0]] += time
        backward = self._backward(names_in)
        return _ranked({
            name: Cost(
                gpu_ns=total[name],
                self_gpu_ns=own[name],
                backward_gpu_ns=backward[name] if self._tied_ns else None,
            )
            for name in {**total, **backward}
        })  # fmt: skip

    def _costs(self, group: Ints, groups: int) -> list[dict[str, int | None]]:
        tree, (start, end) = self._tree, times(self._trace.operators)
        launched = tree.of_work != NONE
        own = sum_by_group(tree.of_work[launched], self._duration[launched], len(group))
        counted = tree.stands_for == np.arange(len(group))
        sums = {
            "count": np.bincount(group[counted], minlength=groups),
            "gpu_ns": sum_by_group(group[counted], subtree_sums(tree.outer, own)[counted], groups),
            "self_gpu_ns": sum_by_group(group[tree.stands_for], own, groups),
            "host_ns": sum_by_group(group[counted], (end - start)[counted], groups),
        }
        # The profiler may not have been asked to watch the GPU.
        unknown = {} if len(launched) else {"gpu_ns": None, "self_gpu_ns": None}
        rows = zip(*(values.tolist() for values in sums.values()), strict=True)
        return [dict(zip(sums, row, strict=True)) | unknown for row in rows]


class _Tree:
    """Rows of `trace.operators`: the one around each operator, and around the launch of each operation."""

    def __init__(self, trace: Trace) -> None:
        table, calls = trace.operators, trace.calls
        spans = times(table)
        self.outer, of_call = nesting(ints(table, "thread"), spans, ints(calls, "thread"), times(calls))
        self.of_work = take(of_call, ints(trace.work, "call"))
        # As in key_averages(), an operator that does nothing but call itself again is one call.
        parents, name = np.append(self.outer, of_call), codes(table, "name")
        children = np.bincount(parents[parents != NONE], minlength=len(name))
        repeats = (take(name, self.outer) == name) & (take(children, self.outer) == 1)
        repeats &= spans.start < take(spans.end, self.outer)  # or it is the next call, rounded to no time
        self.stands_for = innermost_marked(self.outer, ~repeats)


def _sums_by_site(site: Ints, duration: Ints) -> dict[int, int]:
    sites, group = np.unique(site[site != NONE], return_inverse=True)
    sums = sum_by_group(group, duration[site != NONE], len(sites))
    return dict(zip(sites.tolist(), sums.tolist(), strict=True))


def _with_backward_by_name(costs: dict[str, Cost]) -> dict[str, Cost]:
    """Where nothing links the two passes, names still tell that AddmmBackward0 comes from aten::addmm."""
    backward = defaultdict[str, int](int)
    for name, cost in costs.items():
        time = costs.get(_EVALUATE + name, cost).gpu_ns
        if (found := _BACKWARD_NAME.fullmatch(name)) and time is not None:
            backward[found[1].lower()] += time
    spelled = {name: name.removeprefix("aten::").replace("_", "").lower() for name in costs}
    namesakes = Counter(spelled.values())  # such as aten::mul and aten::mul_
    known = {name: backward.get(word) for name, word in spelled.items() if namesakes[word] == 1}
    return {name: structs.replace(cost, backward_gpu_ns=known.get(name)) for name, cost in costs.items()}


def _ranked(costs: dict[Key, Cost]) -> dict[Key, Cost]:
    return dict(sorted(costs.items(), key=lambda item: (-(item[1].gpu_ns or 0), item[0])))
