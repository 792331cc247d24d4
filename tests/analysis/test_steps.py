"""Loops planted in made-up programs, which `find_steps` must find again."""

import random

import numpy as np
import pytest

from streamscope.analysis.steps import find_steps
from tests.builders import TraceBuilder

US = 1000
seeds = pytest.mark.parametrize("seed", range(6))


class Program:
    """A host that launches into one stream. `turns` holds the calls of each planted step."""

    def __init__(self, seed=0, process=0, builder=None):
        self.builder, self.random, self.process = builder or TraceBuilder(), random.Random(seed), process
        self.now = self.gpu_free = 0
        self.turns = []

    def pause(self, us):
        self.now += us * US

    def call(self, name, tid=1, until=0):
        start = self.now + self.random.randint(US, 2 * US)
        self.now = max(start, until) + 3 * US
        return self.builder.call(name, start, self.now, tid, self.process)

    def run(self, names, us=4, tid=1, **more):
        for name in names:
            call = self.call("cudaMemcpyAsync" if more else "cudaLaunchKernel", tid)
            start = max(self.now, self.gpu_free)
            self.gpu_free = start + us * US
            self.builder.work(name, start, self.gpu_free, process=self.process, call=call, **more)

    def upload(self, us=4):
        self.run(["HtoD"], us, kind="copy", direction="HtoD")

    def read(self):
        self.run(["DtoH"], 1, kind="copy", direction="DtoH")
        self.call("cudaStreamSynchronize", until=self.gpu_free)

    def loop(self, count, body):
        for number in range(count):
            first = len(self.builder.rows["calls"])
            body(number)
            self.turns.append(range(first, len(self.builder.rows["calls"])))

    def stage(self, name, body, **more):
        start = self.now
        body()
        self.pause(1)
        self.builder.range(name, start, self.now, process=self.process, **more)

    def names(self, prefix, least, most):
        """Some of them come more than once."""
        count = self.random.randint(least, most)
        return [f"{prefix}{n}" for n in range(count)] + self.random.choices(["gemm", "add"], k=count // 2)

    def model(self):
        layers = self.names("layer", 3, 6) * self.random.randint(2, 12)
        return [*self.names("embed", 1, 3), *layers, *self.names("head", 2, 4)]

    def steps(self):
        return find_steps(self.builder.build())

    def check(self):
        """Every call of each planted turn begins in the step of that number."""
        steps, calls = self.steps(), self.builder.rows["calls"]
        assert len(steps) == len(self.turns)
        for start, end, turn in zip(steps.start, steps.end, self.turns, strict=True):
            assert start <= calls[turn[0]]["start"] <= calls[turn[-1]]["start"] < end
        return steps


@seeds
@pytest.mark.parametrize("count", [3, 4, 25])
def test_a_step_is_the_model_and_not_its_layer(seed, count):
    program = Program(seed)
    model = program.model()
    program.run(program.names("init", 0, 6)[::-1])
    program.loop(count, lambda _: program.run(model))
    program.run(program.names("save", 0, 3))
    assert program.check().found_by == "launches"


@seeds
def test_training_with_a_loader_a_backward_thread_logs_and_validation(seed):
    program = Program(seed)
    forward, backward = program.model(), program.names("grad", 3, 6) * 5

    def step(number):
        program.pause(300)
        program.upload()
        program.run(forward)
        program.run(backward, tid=2)
        program.run(["adam"])
        if number % 10 == 9:
            program.run(["norm"])
            program.read()

    for _ in range(2 + seed % 4):
        program.loop(20, step)
        for _ in range(3):
            program.upload()
            program.run([*forward, "accuracy"])
    steps = program.steps()
    assert len(steps) == len(program.turns)
    first_call = program.builder.rows["calls"][program.turns[5][0]]["start"]
    assert 300 * US <= first_call - steps.start[5] < 310 * US


@seeds
def test_logging_every_tenth_step_makes_no_step_of_ten(seed):
    program = Program(seed)
    model = program.model()

    def step(number):
        program.run(model)
        if number % 10 == 0:
            program.run(["mean"] * (seed % 2))
            program.read()

    program.loop(60, step)
    assert len(program.steps()) == 60


@seeds
@pytest.mark.parametrize("epochs", [2, 3])
def test_a_few_epochs_are_not_the_steps(seed, epochs):
    program = Program(seed)
    model = program.model()
    for _ in range(epochs):
        program.run(program.names("shuffle", 4, 4))
        program.loop(20, lambda _: (program.upload(), program.run(model)))
        program.run(["checkpoint"] * 9)
    assert len(program.steps()) == 20 * epochs


@seeds
def test_launches_that_depend_on_the_data(seed):
    program = Program(seed)
    model, draw = program.model(), program.random

    def step(_):
        program.pause(100)
        program.upload()
        program.run(model)
        program.run(["sort", "suppress"] * draw.randint(1, 5))
        program.run(["rescale"] * (draw.random() < 0.3))
        program.read()

    program.loop(30, step)
    program.check()


@seeds
def test_a_sequence_that_grows(seed):
    program = Program(seed)
    layer = program.names("layer", 6, 10)

    def token(number):
        program.run(
            ["embed", *[*layer, f"attention{number // 16}"] * 6, "head", "argmax"], us=4 + number // 4
        )
        program.read()

    program.loop(48, token)
    assert program.check().warm_up == 0


@seeds
@pytest.mark.parametrize("evidence", ["events", "modules"])
def test_tuning_before_the_loop(seed, evidence):
    program = Program(seed)
    for variant in range(5):
        if evidence == "modules":
            program.call("cuModuleLoadData")
        for _ in range(program.random.randint(20, 60)):
            if evidence == "events":
                program.run(["flush"])
                program.call("cudaEventRecord")
            program.run([f"variant{variant}"], us=200)
            if evidence == "events":
                program.call("cudaEventRecord")
    model = [*program.model(), "variant2"]
    program.loop(10, lambda _: program.run(model))
    program.check()


@pytest.mark.parametrize("evaluates", [False, True])
def test_xlas_tuning_is_no_loop_however_long_it_takes(evaluates):
    def tune(variants):
        for variant in range(variants):
            program.run([f"gemm{variant // 8}"] * 2, us=300)
            program.run(["stream_executor::gpu::RedzoneAllocatorKernelImpl(unsigned char*)"] * 2)
            program.read()

    program = Program()
    tune(40)
    model = program.model()
    program.loop(60, lambda _: program.run(model))
    tune(2 * evaluates)
    program.check()


def test_no_name_comes_once_in_a_turn():
    program = Program()
    program.loop(9, lambda _: program.run("aabbab"))
    program.check()


def test_graph_launches():
    program = Program()

    def step(_):
        call = program.call("cudaGraphLaunch")
        for offset, name in enumerate(program.random.sample("abcd", 4)):
            program.builder.work(name, program.now + offset, program.now + offset + 1, call=call)

    program.loop(7, step)
    program.check()


def test_the_busiest_process_sets_the_steps():
    helper = Program()
    helper.loop(50, lambda _: helper.run("xy", us=1))
    program = Program(process=1, builder=helper.builder)
    program.loop(6, lambda _: program.run("abc", us=50))
    assert program.check().process == 1


@seeds
@pytest.mark.parametrize("names", [20, 200])
def test_launches_in_no_order_have_no_steps(seed, names):
    program = Program(seed)
    program.run([f"k{program.random.randrange(names)}" for _ in range(400)])
    assert program.steps() is None


@pytest.mark.parametrize("loop_first", [False, True])
@pytest.mark.parametrize("ranges", [False, True])
def test_a_short_loop_does_not_hide_the_real_work(loop_first, ranges):
    program = Program()
    program.run(["factorise"] * (not loop_first), us=10_000)
    program.loop(
        100, lambda _: program.stage("turn", lambda: program.run("ab")) if ranges else program.run("ab")
    )
    program.run(["factorise"] * loop_first, us=10_000)
    assert program.steps() is None


def test_loading_weights_is_no_main_loop():
    program = Program()
    program.loop(20, lambda _: program.upload(us=500))
    program.run("abcdef")
    assert program.steps() is None


def test_an_empty_trace_has_no_steps():
    assert find_steps(TraceBuilder().build()) is None


def test_sibling_ranges_make_one_turn():
    program = Program()

    def turn(number):
        program.stage("load", program.upload)
        for _ in range(3):
            program.stage("solve", lambda: program.stage("inner", lambda: program.run("ab", us=20)))
        program.stage("store", program.read)
        if number % 10 == 9:
            program.stage("validate", lambda: program.run("v"))

    program.stage("main", lambda: program.loop(31, turn))
    steps = program.check()
    assert (steps.found_by, steps.range_name) == ("range", "load")


@pytest.mark.parametrize(
    ("name", "domain"), [("Optimizer.step#SGD.step", ""), ("reduce", "CCCL"), ("log", "")]
)
def test_ranges_over_scraps_do_not_bound_a_turn(name, domain):
    program = Program()
    program.loop(
        8, lambda _: (program.run("abcdef"), program.stage(name, lambda: program.run("g"), domain=domain))
    )
    assert program.check().found_by == "launches"


def test_numbered_ranges_are_steps_if_they_do_the_same():
    same, different = Program(), Program()
    same.loop(5, lambda n: same.stage(f"iteration {n}", lambda: same.run("abc")))
    different.loop(5, lambda n: different.stage(f"phase {n}", lambda: different.run([f"k{n}"])))
    assert same.check().range_name == "iteration N"
    assert different.steps() is None


@pytest.mark.parametrize("marked", [False, True])
def test_three_epoch_ranges_are_not_the_steps(marked):
    program = Program()

    def step():
        program.upload()
        program.run("abc")

    for _ in range(3):
        program.stage(
            "epoch", lambda: program.loop(20, lambda _: program.stage("it", step) if marked else step())
        )
    assert program.check().found_by == ("range" if marked else "launches")


def test_a_scope_limits_the_search():
    program = Program()
    program.stage("warmup", lambda: program.run("abc" * 4))
    program.stage("measured", lambda: program.loop(5, lambda _: program.run("abc")))
    trace = program.builder.build()
    steps = find_steps(trace, np.arange(len(trace.calls)) >= 12)
    assert (len(steps), steps.start[0] >= trace.ranges["start"][1]) == (5, True)


def test_profiler_steps_come_first():
    program = Program()
    program.loop(2, lambda _: program.stage("ProfilerStep", lambda: program.run("ab" * 30)))
    assert program.check().found_by == "profiler"


def test_a_step_follows_the_gpu_where_the_host_runs_ahead():
    program = Program()
    program.loop(20, lambda number: program.run("ab", us=5000 if number == 12 else 500))
    steps = program.check()
    assert (steps.median_ns, steps.warm_up, steps.outliers.tolist()) == (1000 * US, 0, [12])


@pytest.mark.parametrize(
    ("pauses", "warm_up"),
    [([], 0), ([9000], 1), ([9000, 3000, 900], 3), ([100, 9000], 2), ([100] * 12 + [9000], 0)],
)
def test_warm_up_is_the_slow_steps_in_front(pauses, warm_up):
    program = Program()

    def step(number):
        program.run("a")
        program.pause(pauses[number] if number < len(pauses) else 100)
        program.run("bc")

    program.loop(30, step)
    assert program.check().warm_up == warm_up


def test_a_step_that_loads_code_is_warm_up():
    program = Program()
    program.loop(
        30, lambda n: (program.run("a" * 40), n < 2 and program.call("cuModuleLoad"), program.run("b"))
    )
    assert program.check().warm_up == 2


@seeds
def test_any_program_gives_steps_in_order_or_none(seed):
    for number in range(10):
        program = Program(seed * 100 + number)
        draw = program.random
        for _ in range(draw.randint(1, 4)):
            body = draw.choices("abcde", k=draw.randint(1, 6))
            for _ in range(draw.randint(1, 8)):
                program.stage(draw.choice(["x", "y", "aten::z"]), lambda: program.run(body))  # noqa: B023
                draw.choice([program.read, program.upload, lambda: None, lambda: None])()
        trace = program.builder.build()
        for scope in (None, np.array([draw.random() < 0.8 for _ in range(len(trace.calls))])):
            if steps := find_steps(trace, scope):
                assert (steps.start < steps.end).all()
                assert (steps.time_ns >= 0).all()
                assert steps.warm_up < len(steps)


@pytest.mark.parametrize(("pause_us", "count"), [(5000, 12), (100, 240)])
def test_a_regular_slow_turn_ends_a_step_if_it_takes_most_of_the_time(pause_us, count):
    program = Program()
    for _ in range(12):
        for _ in range(20):
            program.run(["relax"])
        program.call("cudaFree", until=program.now + pause_us * US // 2)
    steps = program.steps()
    assert count - 1 <= len(steps) <= count
