from hypothesis import given, settings
from hypothesis import strategies as st

from streamscope.report.names import shorten


def test_short_names_stay_and_long_ones_keep_their_function():
    long = (
        "void at::native::(anonymous namespace)::reduce_kernel<512, at::native::Op<float, 4> >(int, float*)"
    )
    assert shorten(["fill(int*)", long], 20) == {"fill(int*)": "fill(int*)", long: "reduce_kernel<…>"}


def test_instances_of_one_template_show_what_differs():
    names = [f"void elementwise<4, Wrapper<Inner<Deep<{op}<float> > > > >(int)" for op in ("Add", "Mul")]
    assert list(shorten(names, 24).values()) == ["elementwise<…> [Add]", "elementwise<…> [Mul]"]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.text("ab<>(): …#2", max_size=30), max_size=12), st.integers(6, 20))
def test_no_two_names_ever_merge(names, width):
    short = shorten(names, width)
    assert len(set(short.values())) == len(set(names))
    assert all(len(form) <= width for form in short.values())
