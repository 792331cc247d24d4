from collections import Counter

import numpy as np
import pytest

from streamscope.trace import intervals
from streamscope.trace.intervals import Intervals
from streamscope.trace.tables import NONE

pytestmark = pytest.mark.parametrize("seed", range(25))


def random_intervals(seed):
    rng = np.random.default_rng(seed)
    start = rng.integers(0, 60, seed)
    return rng.integers(0, 3, seed), Intervals(start, start + rng.integers(0, 20, seed))


def ticks(spans):
    return Counter(tick for start, end in zip(*spans, strict=True) for tick in range(start, end))


def test_a_union_covers_the_same_ticks_once(seed):
    _, spans = random_intervals(seed)
    assert ticks(intervals.union(spans)) == Counter(ticks(spans).keys())


def test_time_covered_twice_matches_counting(seed):
    _, spans = random_intervals(seed)
    assert intervals.covered_twice(spans) == sum(n > 1 for n in ticks(spans).values())


@pytest.mark.parametrize("scale", [1, 2**56 + 1])
def test_groups_stay_apart_and_exact_at_any_size(seed, scale):
    group, spans = random_intervals(seed)
    found = intervals.covered_by_group(group, Intervals(spans.start * scale, spans.end * scale), 3)
    assert found.tolist() == [len(ticks(spans.at(group == g))) * scale for g in range(3)]


def test_a_point_is_covered_from_the_start_up_to_but_not_at_the_end(seed):
    group, spans = random_intervals(seed)
    points = np.arange(85)
    found = intervals.covering(group, spans, np.ones_like(points), points)
    assert set(points[found != NONE]) == set(ticks(spans.at(group == 1)))


def test_slices_expand_and_give_their_maxima(seed):
    _, slices = random_intervals(seed)
    values = np.random.default_rng(seed).integers(0, 1000, 80)
    bounds = list(zip(*slices, strict=True))
    assert intervals.slice_maxima(values, slices).tolist() == [
        values[a:b].max(initial=NONE) for a, b in bounds
    ]
    expected = [(number, i) for number, (a, b) in enumerate(bounds) for i in range(a, b)]
    assert list(zip(*intervals.expand(slices), strict=True)) == expected


def test_the_enclosing_interval_is_the_last_to_open_around_it(seed):
    group, (start, end) = random_intervals(seed)
    order = sorted(range(seed), key=lambda i: (start[i], -end[i]))
    found = intervals.enclosing(group, Intervals(start, end))
    for position, i in enumerate(order):
        around = [j for j in order[:position] if group[j] == group[i] and end[j] >= end[i]]
        assert found[i] == (around[-1] if around else NONE)


def test_each_window_counts_only_what_its_own_group_covers(seed):
    group, spans = random_intervals(seed)
    window_group, windows = random_intervals(seed + 1)
    wanted = [
        sum(tick in ticks(spans.at(group == own)) for tick in range(start, end))
        for own, start, end in zip(window_group, *windows, strict=True)
    ]
    merged = intervals.union_by_group(group, spans)
    assert intervals.inside_by_group(*merged, window_group, windows).tolist() == wanted
