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


def test_a_generic_kernel_keeps_the_name_of_its_operation():
    name = (
        "void at::native::elementwise_kernel<(int)128, (int)2, void at::native::gpu_kernel_impl<at::native::"
        "BinaryFunctor<float, float, at::native::MulFunctor<float>>>(at::TensorIteratorBase &)>(int, T3)"
    )
    assert shorten([name], 40)[name] == "elementwise_kernel<…MulFunctor>"


def test_casts_in_template_arguments_go_before_their_values():
    name = "void cudnn::transpose<float, (bool)1, (cudnnKernelDataType_t)2>(float const*, float*)"
    assert shorten([name], 40)[name] == "cudnn::transpose<float, 1, 2>"


def test_long_generated_names_show_the_part_in_which_they_differ():
    names = [f"sm90_xmma_gemm_f32f32_tf32f32_f32_{tile}_warpgroupsize1x1x1_cublas" for tile in ("t64", "t32")]
    assert [form.split()[-1] for form in shorten(names, 30).values()] == ["[t64]", "[t32]"]


def test_the_tag_of_a_benchmarks_figure_stays_whole():
    tags = (" [items_per_second]", " [bytes_per_second]")
    names = [f"copy_type_conversion_sweep/Device=0 In=I8 Out={out}{tag}" for out in "AB" for tag in tags]
    short = shorten(names, 40)
    assert len(set(short.values())) == 4
    assert all(len(form) <= 40 and form.endswith(name[-19:]) for name, form in short.items())


def test_the_operation_outlasts_other_arguments_and_is_cut_rather_than_dropped():
    name = "void at::reduce<128, at::Op<float, at::wrapper<at::sum_of_squares_functor<float>>>>(int)"
    assert shorten([name], 40)[name] == "reduce<…sum_of_squares_functor>"
    assert shorten([name], 24)[name] == "reduce<…sum_of_squares…>"


def test_a_namespace_is_not_what_tells_kernels_apart():
    scopes = {"(anonymous namespace)": "Add", "internal": "Mul"}
    names = [f"void elementwise<Wrapper<Inner<{scope}::{op}<float>>>>(int)" for scope, op in scopes.items()]
    assert list(shorten(names, 24).values()) == ["elementwise<…> [Add]", "elementwise<…> [Mul]"]
