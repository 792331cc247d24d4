import re

import pytest

from tests.formats.samples import DMON, PMON, QUERY, read_text, values, warns


def seconds(result):
    return sorted(set((result.counters["time"] / 1e9).tolist()))


def test_dmon_maps_columns_by_name_and_a_dash_is_no_sample():
    result = read_text(DMON)
    found = values(result)
    assert (found["gpu0.sm"], found["gpu2.temperature"], found["gpu0.sm_clock"]) == (
        [10, 30],
        [41],
        [1500, 1700],
    )
    assert "gpu0.enc" not in found
    assert result.runs[0].facts.mode == "counters"
    assert seconds(result) == [0, 1]
    assert warns(result, "1 s apart")


def test_a_dmon_header_may_recur_change_or_come_late():
    text = "    0     1     1     5     -     1\n" + DMON + DMON + "# gpu  sm  pwr\n# Idx  %  W\n  0  99  1\n"
    assert values(read_text(text))["gpu0.sm"] == [5, 10, 30, 10, 30, 99]


@pytest.mark.parametrize("separator", [",", ", ", ";", "\t"])
def test_dmon_with_other_separators(separator):
    text = "\n".join(separator.join(line.replace("# ", "#").split()) for line in DMON.upper().splitlines())
    assert values(read_text(text)) == values(read_text(DMON))


def test_dmon_with_tabs_for_runs_of_spaces():
    assert values(read_text(re.sub("   +", "\t", DMON))) == values(read_text(DMON))


def test_a_last_number_that_may_be_cut_is_pointed_out_in_csv():
    text = "#gpu, sm, pclk\n0, 10, 1980\n0, 20, 1980"
    assert (warns(read_text(text), "cut short"), warns(read_text(text[:-2]), "cut short")) == (False, True)


@pytest.mark.parametrize("lost", [2, 12])
def test_a_last_row_that_was_cut_is_left_out(lost):
    result = read_text(DMON[:-lost])
    assert values(result)["gpu0.sm_clock"] == [1500]
    assert not result.runs[0].facts.complete


def test_pmon_gives_each_process_and_their_sum_across_midnight():
    result = read_text(PMON)
    assert values(result) == {
        "My Player.sm": [10],
        "ffmpeg.sm": [20],
        "gpu0.sm": [30],
        "ffmpeg.enc": [50],
        "gpu0.enc": [50],
    }
    assert seconds(result) == [1]


def test_pmon_without_any_process_is_read_with_a_warning():
    result = read_text("\n".join(PMON.splitlines()[:3]))
    assert values(result) == {}
    assert warns(result, "no process")


@pytest.mark.parametrize(
    "text",
    [
        QUERY,
        QUERY.replace(" %,", ",").replace(" W,", ","),
        QUERY.replace(", ", ";").replace("80.50", "80,50"),
    ],
    ids=["units", "nounits", "decimal_comma"],
)
def test_query_gives_counters_throttling_and_facts(text):
    result = read_text(text)
    assert values(result) == {"gpu1.sm": [10, 30], "gpu1.power": [80.5], "gpu1.throttle_power": [0, 100]}
    facts = result.runs[0].facts
    assert (facts.devices[0].name, facts.driver, facts.warnings) == ("Some GPU", "570.10", ())
    assert seconds(result) == [0, 0.5]


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        ([0, 0.004, 1, 1.004], {"gpu0.sm": [0, 2], "gpu1.sm": [1, 3]}),
        ([0, 1, 2, 3], {"gpu0.sm": [0, 1, 2, 3]}),
        ([0, 1, 30, 31], {"gpu0.sm": [0, 1, 2, 3]}),
    ],
)
def test_gpus_without_an_index_are_guessed_from_bursts_with_a_warning(times, expected):
    rows = [f"2025/03/01 10:00:{time:06.3f}, {n} %\n" for n, time in enumerate(times)]
    result = read_text("timestamp, utilization.gpu [%]\n" + "".join(rows))
    assert values(result) == expected
    assert warns(result, "no column names the GPU")


def test_a_uuid_tells_gpus_apart():
    assert values(read_text("uuid, utilization.gpu [%]\nGPU-a, 1\nGPU-b, 2\nGPU-a, 3\n")) == {
        "gpu0.sm": [1, 3],
        "gpu1.sm": [2],
    }
