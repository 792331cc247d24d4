import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from streamscope.trace.linking import latest_earlier, rows_of

KEYS = st.integers(-1, 4)


@settings(derandomize=True)
@given(st.lists(KEYS), st.lists(KEYS))
def test_rows_of_finds_the_first_holder(wanted, keys):
    assert rows_of(wanted, keys).tolist() == [keys.index(key) if key in keys else -1 for key in wanted]


@settings(derandomize=True)
@given(st.lists(st.tuples(KEYS, st.sampled_from(["gives", "seeks", "neither"]))))
def test_latest_earlier_agrees_with_a_loop(rows):
    latest, expected = {}, []
    for row, (key, part) in enumerate(rows):
        expected.append(latest.get(key, -1) if part == "seeks" else -1)
        if part == "gives":
            latest[key] = row
    keys, parts = np.array([key for key, _ in rows], np.int64), np.array([part for _, part in rows], str)
    assert latest_earlier(keys, parts == "gives", parts == "seeks").tolist() == expected
