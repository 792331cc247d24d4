import pytest

from streamscope.errors import StreamscopeError
from tests.formats.samples import FFMPEG, PROGRESS, read_text, values, warns

UNFINISHED = "frame=  300 fps= 99 q=20.0 size=  400kB time=00:00:10.00 bitrate=1.0kbits/s speed=3.3x\n"


@pytest.mark.parametrize("text", [FFMPEG, FFMPEG.replace("\r", "    ")])
def test_the_last_stats_line_is_the_result(text):
    result = read_text(text)
    assert values(result) == {"fps": [120], "speed": [4.01], "frames": [600]}
    assert result.runs[0].facts.complete
    assert result.runs[0].facts.labels == {"encoder": "hevc_nvenc"}


def test_appended_runs_are_several_and_an_unfinished_one_is_incomplete():
    result = read_text(FFMPEG + UNFINISHED + FFMPEG + FFMPEG + "Conversion failed!\n")
    assert values(result)["fps"] == [120, 99, 120, 120]
    assert [run.facts.complete for run in result.runs] == [True, False, True, False]


def test_progress_blocks_are_not_counted_again_as_stats_lines():
    assert values(read_text(PROGRESS + UNFINISHED + PROGRESS))["fps"] == [29.5, 29.5]


def test_the_zero_fps_of_a_short_run_is_unknown():
    result = read_text(FFMPEG.replace("fps=120", "fps=0.0"))
    assert "fps" not in values(result)
    assert warns(result, "no fps")


def test_a_log_without_any_result_is_refused():
    with pytest.raises(StreamscopeError, match="no frame="):
        read_text("ffmpeg version 7.1\nin.mp4: No such file or directory\n")
