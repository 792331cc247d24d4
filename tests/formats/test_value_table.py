import pytest
from click.testing import CliRunner

import streamscope
from streamscope.cli import main
from streamscope.errors import StreamscopeError
from tests.formats.samples import GBENCH, STAGES, TABLE, read_text, values, warns


def test_repeated_stages_add_up_and_tracker_and_vertexer_stay_apart():
    result = read_text(STAGES)
    assert values(result) == {
        "total": [24e6],
        "trk:0/tracklet_finding": [4e6],
        "vtx:0/tracklet_finding": [20e6],
    }
    assert [metric.group for metric in result.metrics] == ["total", "stage", "stage"]
    assert result.metrics[1].calls.tolist() == [2]
    assert not result.warnings


@pytest.mark.parametrize(
    "text",
    [
        "stage,ms\nfit,1234.5\ncopy,2\n",
        "Stage;Time (ms)\nfit;1.234,5\ncopy;2\n",
        "sep=;\nMy timings;\nversion;3\n;\nstage;ms\nfit;1 234,5\ncopy;2\n",
        '"stage","time_ms"\n"fit","1,234.5"\n"copy","2"\n',
        'stage,ms\nfit,"1234,5"\ncopy,2\n',
        "# stage\tms\nfit\t1.2345e3\n# a remark\ncopy\t2\n",
        "stage,time\n,ms\nfit,1234.5\ncopy,2\n",
        "ms,stage,\n1234.5,fit,\n2,copy,\n",
        "stage,ms\nfit,1000\nstage,ms\nfit,234.5\ncopy,2\n",
        "stage,ms\nfit,1234.5\ncopy,2\nTOTAL,1236.5\n",
        ",stage,calls,time/ms,share %\n0,fit,3,1234.5,99\n1,copy,1,2,1\n",
        "| stage | ms |\n|---|---:|\n| fit | 1234.5 |\n| copy | 2 |\n",
        "fit,1.2345,s\ncopy,2000,us\n",
        "using device 0\nfit: 1234.5 ms\ncopy = 2ms\n",
        "stage   ms\nfit     1234,5\ncopy    2\n",
        "fit: 1 234,5 ms\ncopy: 2 ms\n",
        "stage ms\nfit 1234.5\ncopy 2\n",
        "fit 1234,5 ms\ncopy 2,0 ms\n",
        "stage   calls   ms\nfit   1   1234.5\ncopy   2   2\n",
        "stage calls ms\nfit 1 1234.5\ncopy 2 2\n",
        "Datum;01.02.2024\nStufe;Zeit [ms]\nfit;1234,5\ncopy;2\n",
        "when,stage,ms\n2025-01-01 10:00,fit,1234.5\n2025-01-01 10:01,copy,2\n",
        "stage,ms\nfit,1234.5\ncopy,2\nSum,1236.5\n",
        "Timings, build 7\nfit,1234.5 ms\ncopy,2 ms\n",
        "Results, 2024\nfit,1234.5 ms\ncopy,2 ms\n",
        "Build\t7\n\nfit\t1234.5 ms\ncopy\t2 ms\n",
        "stage,ms\nfit,1234.5 ± 0.3\ncopy,2 +/- 1%\n",
        "fit: 1234,5 ± 0,3 ms\ncopy: 2 ms ± 40 us\n",
        '"stage,ms"\n"fit,1234.5"\n"copy,2"\n',
        'stage,"time\n(ms)",remark\nfit,1234.5,"was\nslow,3\n"\ncopy,2,\n',
        "Stufe;Zeit [ms]\nfit;1234,5\ncopy;2\nSumme;1236,5\n",
        "stage,ms\nfit,1234.5\ncopy,2\nSum,1236.5\nMean,618.25\n",
        "stage,ms\nfit,1234.5\ncopy,2\nTotal runtime,1236.5\n",
        "stage,ms\nfit,1234.5\ncopy,2\nTotal (all stages),1236.5\n",
        "stage,ms\nwall time,1236.5\nfit,1234.5\ncopy,2\n",
        "fit: 1234.5 ms (99.8%)\ncopy: 2 ms.\n",
        "[12:00:01] fit: 1000 ms\n2025-01-01 12:00:02,456 - fit: 234.5 ms\n12:00:03 copy: 2 ms\n",
        "when,stage,ms\n31 Jan 2025,fit,1234.5\nSat Feb  1 10:00:00 2025,copy,2\n",
        "when,stage,ms\n2025-01-01T10:00:00Z,fit,1234.5\n2025-01-01T10:01:00Z,copy,2\n",
        "┌───────┬────────┐\n│ stage │ ms     │\n│ fit   │ 1234.5 │\n│ copy  │ 2      │\n",
        "stage,ms\nfit\u200b,1000\nfit\0,234.5\ncopy,2\n",
        "stage,ms\nfit,1234.5\nStage,Time (msec)\ncopy,2\n",
    ],
)
def test_reads_a_table_however_it_is_laid_out(text):
    assert values(read_text(text)) == {"total": [1236.5e6], "fit": [1234.5e6], "copy": [2e6]}


def test_a_quoted_name_may_span_lines_and_a_stray_quote_joins_none():
    assert values(read_text('a,1\n"b\nc",2\nd,4\n')) == {"total": [7], "a": [1], "b c": [2], "d": [4]}
    assert values(read_text('a,1\n"oops\nb,2\n"c",4\n')) == {"total": [7], "a": [1], "b": [2], "c": [4]}


def test_stages_called_mean_or_sum_and_a_whole_first_value_stay():
    found = values(read_text("load,2024\nsum,1.5\nmean,2.5\n"))
    assert found == {"total": [2028], "load": [2024], "sum": [1.5], "mean": [2.5]}


def test_a_unit_that_is_not_stated_is_not_made_up():
    result = read_text("fit,3\nscan<int, 4>,2\n")
    assert values(result) == {"total": [5], "fit": [3], "scan<int, 4>": [2]}
    assert {metric.unit for metric in result.metrics} == {""}
    assert warns(result, "no unit is stated")


def test_only_times_enter_the_total():
    result = read_text(TABLE + "rate,40,fps\nmemory,2,KiB\n")
    assert values(result) == {
        "total": [1.75e6],
        "déjà": [1.5e6],
        "copy": [250e3],
        "rate": [35],
        "memory": [2048],
    }
    assert [metric.better for metric in result.metrics[-2:]] == ["higher", "neither"]


def test_a_stage_may_be_called_sum_or_by_a_number():
    assert values(read_text("stage,ns\nsum,1\nscan,5\n")) == {"total": [6], "sum": [1], "scan": [5]}
    assert values(read_text("size,ns\n8,1\n16,5\n")) == {"total": [6], "size/8": [1], "size/16": [5]}


def test_a_name_may_look_like_a_number_and_a_comment_like_a_row():
    assert values(read_text("resolution,fps\n720p,9\n4k,2\n")) == {
        "resolution/720p": [9],
        "resolution/4k": [2],
    }
    result = read_text("stage,ns\n#1 fit,1\n# old,7\ncopy,2\n")
    assert values(result)["total"] == [2]
    assert warns(result, "taken for comments: '#1 fit,1'")


@pytest.mark.parametrize(
    "name", ["Decode 8 1080p", "Octree 8 1000", "sleep: 10ms", "wait 2s (cold)", "total_variation", "│ └ b"]
)
@pytest.mark.parametrize("step", [1, -1], ids=["name first", "value first"])
def test_a_name_in_a_cell_of_its_own_is_kept_whole(name, step):
    rows = [("stage", "ns"), ("blur", "1"), ("sharpen", "2"), (name, "3")]
    text = "".join(",".join(row[::step]) + "\n" for row in rows)
    assert values(read_text(text)) == {"total": [6], "blur": [1], "sharpen": [2], name: [3]}


def test_a_subtotal_counts_once_and_a_row_only_named_like_one_gets_a_warning():
    for rows in ("a,1\nb,2\nsubtotal,3\nc,5\n", "c,5\nfit total,3\na,1\nb,2\n"):
        assert values(read_text("stage,ns\n" + rows))["total"] == [8]
    result = read_text("stage,ns\na,1\nb,2\nsubtotal,4\nc,5\n")
    assert values(result)["total"] == [12]
    assert warns(result, "add up other rows: 'subtotal'")


def test_a_first_row_that_cannot_be_read_is_no_silent_header():
    assert warns(read_text("fit: took about 15 ms or so\ncopy: 2 ms\n"), "15 ms")


def test_a_time_per_item_is_better_when_lower():
    assert [(m.unit, m.better) for m in read_text("fit: 1.5 ms/iter\n").metrics] == [("ms/iter", "lower")]


def test_a_table_of_rates_has_no_total():
    assert [(m.name, m.better) for m in read_text("name,GB/s\na,1\nb,2\n").metrics] == [
        ("a", "higher"),
        ("b", "higher"),
    ]


def test_a_stated_total_that_differs_from_the_sum_wins_with_a_warning():
    result = read_text("stage,ns\na,3\nb,3\nTotal,4\n")
    assert values(result)["total"] == [4]
    assert warns(result, "do not add up")


@pytest.mark.parametrize(
    "text", ["run,stage,ns\n1,a,3\n2,a,4\n2,a,1\n", "stage,run 1 (ns),run 2 (ns)\na,3,5\n"]
)
def test_runs_that_the_table_marks_are_samples(text):
    assert values(read_text(text))["a"] == [3, 5]


@pytest.mark.parametrize("cell", ["-", "N/A", "nan", "", "#DIV/0!"])
def test_a_missing_value_is_not_zero_even_in_the_first_row(cell):
    result = read_text(f"trk:0\ta\t{cell}\ntrk:0\tb\t2\n")
    assert values(result) == {"total": [None], "trk:0/a": [None], "trk:0/b": [2e6]}
    assert warns(result, "missing")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a\t1,234\nb\t2\n", "ambiguous"),
        ("stage;ms\na;1,234\nb;2\n", "ambiguous"),
        ("a;1,5\nb;2.5\n", "decimal comma"),
        ("stage,ms\na,1,5\nb,2,5\n", "decimal or thousands comma"),
        ("a,1,5\nb,2,5\n", "no header"),
        ("0, 45 %, 80 W\n0, 50 %, 81 W\n", "without a header"),
        ("a,1\nb,2\nc,1,234.5\n", "line 3"),
        ("a,about 1.5\nb,2\n", "line 1 is not a number"),
        ("stage,ms\na,1.2.3\nb,2\n", "line 2 is not a number"),
        ("stage,ms\na,-1\n", "negative"),
        ("a,1 ms\na,2 fps\n", "different units"),
        ("stage,ms\na,1\n\nstage,s\nb,2\n", "line 4 starts a second table"),
        ("stage,ms\na,1\nmetric,value\nmemory,200\n", "line 3 starts a second table"),
        ("Before:\na: 2 ms\nb: 3 ms\nAfter:\na: 1 ms\nb: 3 ms\n", "two builds"),
        ("a: 2 s\nb: 1 min 30 s\n", "line 2 has several times"),
        ("a: 1.5 ms, b: 3.5 ms\n", "line 1 has several times"),
    ],
)
def test_refuses_what_could_be_misread(text, cause):
    with pytest.raises(StreamscopeError, match=cause):
        read_text(text)


@pytest.mark.parametrize(("other", "ns"), [("0,5", 1.234e6), ("0.5", 1234e6)])
def test_another_number_settles_what_a_comma_means(other, ns):
    assert values(read_text(f"stage;ms\na;1,234\nb;{other}\n"))["a"] == [pytest.approx(ns)]


def test_a_point_before_three_digits_is_ambiguous_beside_a_decimal_comma():
    assert values(read_text("stage;ms;share\nfit;1.234;12\n"))["fit"] == [1.234e6]
    with pytest.raises(StreamscopeError, match="ambiguous"):
        read_text("stage;ms;share\nfit;1.234;12,5\n")


@pytest.mark.parametrize(
    ("text", "titles"),
    [
        ("name,calls,Total (ms),avg_ms\nfit,2,3,1.5\n", r"'Total \(ms\)', 'avg_ms'"),
        ("name,cpu,gpu2\nfit,3 ms,1 ms\n", "'cpu', 'gpu2'"),
        ("model,fps,psnr\na,30,41\n", "'fps', 'psnr'"),
    ],
)
def test_a_table_whose_values_could_be_in_several_columns_is_refused(text, titles):
    with pytest.raises(StreamscopeError, match=f"--column one of {titles}$"):
        read_text(text)


@pytest.mark.parametrize(
    ("column", "value"), [("total", 3e6), ("Total (ms)", 3e6), ("AVG_MS", 1.5e6), ("calls", 2)]
)
def test_column_settles_which_is_read(column, value):
    assert values(read_text("name,calls,Total (ms),avg_ms\nfit,2,3,1.5\n", column))["fit"] == [value]


@pytest.mark.parametrize(
    ("text", "cause"), [(TABLE, "one of 'value'"), ("fit,1\n", "no header"), (GBENCH, "leave out --column")]
)
def test_a_column_that_is_not_there_is_refused(text, cause):
    with pytest.raises(StreamscopeError, match=cause):
        read_text(text, "median")


def test_what_needs_a_timeline_does_not_ask_for_a_column(tmp_path):
    (tmp_path / "t.csv").write_text("name,cpu_ms,gpu_ms\nfit,2,3\n")
    with pytest.raises(StreamscopeError, match="has no timeline"):
        streamscope.explain(tmp_path / "t.csv")


def test_summary_reads_a_column_of_several_files(tmp_path):
    for name, ms in (("a.csv", 3), ("b.csv", 5)):
        (tmp_path / name).write_text(f"name,cpu_ms,gpu_ms\nfit,2,{ms}\n")
    result = CliRunner().invoke(main, ["summary", "--column", "gpu_ms", str(tmp_path)])
    assert result.exit_code == 0
    assert "3.00 ms" in result.output
    assert "5.00 ms" in result.output


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("model,seq_len,time_ms\nbert,128,2\nbert,4096,200", ["bert/128", "bert/4096"]),
        ("model,M,K,time_ms\nmm,64,16,2\nmm,64,512,200", ["mm/16", "mm/512"]),
        ("model,time_ms,mode\nbert,2,inference\nbert,200,training", ["bert/inference", "bert/training"]),
        ("model,seq_len,time_ms\nbert,128,2\ngpt,4096,200", ["bert", "gpt"]),
        ("stage,tracks,time_ms\nfit,734,2\nfit,812,200", ["fit"]),
        ("stage,time_ms,note\nfit,2,\nfit,200,gc", ["fit"]),
        ("name,result,time_ms\nlookup,success,2\nlookup,miss,200", ["lookup/success", "lookup/miss"]),
        ("chunk,stage,time_ms\n0,fit,2\n1,fit,200", ["fit"]),
        ("step,stage,time_ms\n100,fit,2\n200,fit,200", ["fit"]),
        ("stage,time_ms,tracks\nfit,2,100\nfit,200,900", ["fit"]),
    ],
)
def test_a_column_that_tells_rows_of_one_name_apart_joins_the_name(text, names):
    assert [metric.name for metric in read_text(text + "\n").metrics] == ["total", *names]


def test_the_time_of_a_row_that_failed_is_missing():
    found = read_text("name,time_ms,status\nfit,1,FAILED\ncopy,2,ok\n")
    assert [str(metric.samples[0]) for metric in found.metrics] == ["nan", "nan", "2000000.0"]


@pytest.mark.parametrize(
    ("title", "cell", "value"),
    [("throughput", "300", 300), ("GB/s", "1.5", 1.5e9), ("img_per_sec", "7", 7), ("achieved", "60 fps", 60)],
)
def test_a_rate_beside_the_times_is_read(title, cell, value):
    result = read_text(f"stage,time (ms),{title},calls\nfit,2,{cell},1\ncopy,1,{cell},3\ntotal,3,-,4\n")
    rates = {f"fit [{title}]": [value], f"copy [{title}]": [value]}
    assert values(result) == {"total": [3e6], "fit": [2e6], "copy": [1e6]} | rates
    assert {(m.group, m.better) for m in result.metrics if m.name in rates} == {("extra", "higher")}
    assert warns(result, "'calls'")
    assert not warns(result, title)


def test_a_rate_follows_the_runs_and_the_failures_of_its_row():
    rows = "fit,1,2,30,ok\nfit,2,2,31,failed\nfit,3,2,?,ok\nfit,4,2,33,ok\n"
    assert values(read_text("name,run,ms,fps,status\n" + rows))["fit [fps]"] == [30, None, None, 33]


def test_rates_are_read_beside_a_chosen_column_too():
    found = values(read_text("name,p50 (ms),p99 (ms),req/s\nfit,2,5,30\n", "p50 (ms)"))
    assert found == {"total": [2e6], "fit": [2e6], "fit [req/s]": [30]}


@pytest.mark.parametrize(
    ("title", "cells", "expected"),
    [
        ("tokens/s", ("12,345", "998"), [12345, 998]),
        ("tokens/s", ("1,5", "2"), [1.5, 2]),
        ("tokens/s", ("1.19M", "950K", "12k", "7"), [1.19e6, 950e3, 12e3, 7]),
        ("throughput", ("950 GFLOPS", "1.01 TFLOPS"), [950e9, 1.01e12]),
        ("bandwidth", ("0", "1 GB/s", "500 MB/s"), [None, 1e9, 5e8]),
    ],
)
def test_the_form_of_a_rate_never_costs_the_table(title, cells, expected):
    rows = "".join(f"| fit | {run} | 2 | {cell} |\n" for run, cell in enumerate(cells))
    result = read_text(f"| name | run | time (ms) | {title} |\n|--|--|--|--|\n{rows}")
    assert (values(result)["fit"], values(result)[f"fit [{title}]"]) == ([2e6] * len(cells), expected)
    assert result.metrics[-1].better == "higher"
    assert warns(result, "decimal mark") == ("12,345" in cells)


@pytest.mark.parametrize("title", ["speedup", "Speed-up", "allocs/s", "ctx switches/s", "dropped fps"])
def test_a_column_that_may_fall_as_a_program_gains_is_left_out(title):
    result = read_text(f"name,time (ms),{title}\nfit,2,10\n")
    assert values(result) == {"total": [2e6], "fit": [2e6]}
    assert warns(result, title)
