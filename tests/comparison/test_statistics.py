import numpy as np
import pytest
from scipy import stats

from streamscope.comparison.statistics import ALPHA, TRIM, estimate_change, exceeds


@pytest.mark.parametrize("runs", [(4, 4), (5, 30), (10, 10), (25, 12)])
def test_the_estimate_is_scipys_trimmed_t_test_on_logs(runs):
    random = np.random.default_rng(1)
    old, new = (random.lognormal(0, 0.1, (20, n)) for n in runs)
    change = estimate_change(old, new)
    expected = stats.ttest_ind(np.log(new), np.log(old), axis=1, equal_var=False, trim=TRIM)
    assert change.centre / change.error == pytest.approx(expected.statistic)
    assert change.degrees == pytest.approx(expected.df)


def test_intervals_cover_the_true_change_as_often_as_promised():
    random = np.random.default_rng(2)
    old, new = random.lognormal(0, 0.05, (2, 4000, 10))
    low, high = estimate_change(old, new * 1.2).interval(ALPHA)
    assert 0.94 < np.mean((low < 20) & (high > 20)) < 0.97


def test_a_coarse_clock_raises_no_false_alarms():
    old, new = np.random.default_rng(3).integers(10, 12, (2, 4000, 4)).astype(float)
    assert not exceeds(*estimate_change(old, new).interval(ALPHA / 20), 1).any()
