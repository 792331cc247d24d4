"""The gain of explain's first finding, beside what fixing it gains. Needs a GPU and the programs' libraries.

    python benchmarks/unmarked_programs.py [PROGRAM...]

Each program of programs/ is recorded once as it stands. Then it and its `fixed` form take turns, untraced.
"""

import importlib
import multiprocessing
import runpy
import subprocess
import sys
import tempfile
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path
from statistics import median

from measuring import STREAMSCOPE

import streamscope

PROGRAMS = Path(__file__).resolve().parent / "programs"
PAIRS = 3
SLOW_TO_IMPORT = ("torch", "torchaudio", "transformers.models.bert.modeling_bert", "optax")


def step_ms(program, *arguments):
    sys.argv[1:] = arguments
    with redirect_stdout(StringIO()) as printed:
        runpy.run_path(str(program))
    return float(printed.getvalue().split()[0])


def in_a_process(*arguments):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply(step_ms, arguments)


def predicted(program):
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder, "trace.json")
        subprocess.run([*STREAMSCOPE, "record", "-o", trace, "--", sys.executable, program], check=True)
        found = streamscope.explain(trace).to_json()
    first = found["findings"][0]
    before = found["untraced_ns"] or found["replayed_ns"]
    gain, low, high = (first[key] / before for key in ("gain_ns", "gain_low_ns", "gain_high_ns"))
    where = first["library_function"] or first["site"]
    return f"{first['kind']} in {where}: {gain:.1%} ({low:.1%} to {high:.1%})"


def main():
    programs = [PROGRAMS / f"{name}.py" for name in sys.argv[1:]] or sorted(PROGRAMS.glob("*.py"))
    for name in SLOW_TO_IMPORT:
        importlib.import_module(name)
    for program in programs:
        prediction = predicted(program)
        pairs = [(in_a_process(program), in_a_process(program, "fixed")) for _ in range(PAIRS)]
        real = median(1 - after / before for before, after in pairs)
        print(f"{program.stem}: predicted {prediction}; fixed {real:.1%}; ms a step {pairs}", flush=True)


if __name__ == "__main__":
    main()
