import pytest

from streamscope.comparison.families import family_name
from tests.comparison.sides import compared, metric


@pytest.mark.parametrize(
    ("name", "family"),
    [
        ("Gather/double_o/1024/8/manual_time", "Gather/double_o"),
        ("BM_sort<int, 4>/rows:4k", "BM_sort<int, 4>"),
        ("BM_sort<3, 4, int>/8", "BM_sort<3, 4, int>"),
        ("BM_crc32/repeats:3", "BM_crc32/repeats:3"),
        ("copy/Device=0 T=I32 Elements=2^20", "copy"),
        ("test_a.py::test_sort[1024-8]", "test_a.py::test_sort"),
        ("conv/3x3", "conv"),
    ],
)
def test_a_family_is_the_name_before_the_size(name, family):
    assert family_name(name) == family


def test_families_are_ranked_and_say_where_the_gain_fades():
    times = {"flat/8": 110, "flat/16": 110, "steady/8": 90, "steady/16": 90}
    times |= {f"fast/2/{size}": time for size, time in {"1M": 99, "1k": 40, "32k": 70, "256k": 95}.items()}
    result = compared([metric(name, 100) for name in times], [metric(*pair) for pair in times.items()])
    fast, steady, flat = result.candidates[0].families
    assert (fast.count, fast.best.name, fast.worst.name) == (4, "fast/2/1k", "fast/2/1M")
    assert (fast.fades_at, steady.fades_at, flat.fades_at) == (256_000, None, None)
    assert flat.percent == pytest.approx(10)
