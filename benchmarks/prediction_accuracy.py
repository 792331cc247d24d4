"""Predictions from traces of programs with a planted cause, against their measured time once fixed."""

import json
from collections import defaultdict
from pathlib import Path
from statistics import median

import streamscope

DATA = Path(__file__).parents[1] / "tests" / "data"


def options(fix):
    flag, *apis = fix
    return {flag.removeprefix("--").replace("-", "_"): apis or True}


def subtracting_blocked_time(path, prediction, fix):
    blocked = streamscope.summarize(path, within="measured").to_json()["blocked_by_api"]
    apis = fix[1].split(",") if len(fix) > 1 else []
    return max(prediction.measured_ns - sum(blocked[api]["time_ns"] for api in apis if api in blocked), 0)


def main():
    rows = defaultdict(list)
    for folder in ("nsight", "recorded"):
        for case in json.loads((DATA / folder / "manifest.json").read_text()):
            path, real = DATA / folder / case["file"], case["after_ns"]
            found = streamscope.whatif(path, within="measured", **options(case["fix"]))
            error = found.predicted_ns / real - 1
            naive = subtracting_blocked_time(path, found, case["fix"]) / real - 1
            inside = found.low_ns <= real <= found.high_ns
            rows[folder, case.get("seed", 0)].append((abs(error), abs(naive), inside))
            print(f"{case['file']:34} replay {error:+7.1%}  blocked {naive:+7.1%}  in range: {inside}")
    for (folder, seed), results in rows.items():
        errors, naive, inside = zip(*results, strict=True)
        print(
            f"{folder}, seed {seed}: median {median(errors):.1%}, worst {max(errors):.1%}, {sum(inside)} of "
            f"{len(inside)} in range; subtracting: median {median(naive):.1%}, worst {max(naive):.1%}"
        )


if __name__ == "__main__":
    main()
