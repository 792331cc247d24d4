import gzip
import random

import pytest

from streamscope import StreamscopeError, files
from streamscope.files import atomic_write, check_not_input, check_writable, read_content


def test_gzip_is_recognised_by_content_and_a_cut_keeps_the_start(tmp_path):
    data = random.Random(1).randbytes(200_000)
    (tmp_path / "plain.txt").write_bytes(gzip.compress(data)[:150_000])
    content = read_content(tmp_path / "plain.txt")
    assert content.cut_short
    assert len(content.data) > 100_000
    assert data.startswith(content.data)


@pytest.mark.parametrize(
    ("data", "cause"), [(b"", "empty"), (b" \n", "empty"), (b"\x1f\x8b" * 20, "damaged")]
)
def test_unreadable_content_names_file_and_cause(tmp_path, data, cause):
    (tmp_path / "input").write_bytes(data)
    with pytest.raises(StreamscopeError, match=f"input: .*{cause}"):
        read_content(tmp_path / "input")


def test_the_size_limit_counts_decompressed_bytes(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", 1000)
    (tmp_path / "big.gz").write_bytes(gzip.compress(b"x" * 5000))
    with pytest.raises(StreamscopeError, match="holds more than"):
        read_content(tmp_path / "big.gz")


def test_a_failed_write_leaves_the_old_file_alone(tmp_path):
    path = tmp_path / "out.json"
    path.write_text("old")
    with pytest.raises(StreamscopeError, match="No space left"), atomic_write(path) as file:
        file.write(b"new")
        raise OSError(28, "No space left on device")
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("out.json", "old")]


def test_outputs_that_cannot_be_written_are_refused(tmp_path):
    (tmp_path / "there").touch()
    check_writable(tmp_path / "there", overwrite=True)
    for path, cause in [
        (tmp_path / "there", "--force"),
        (tmp_path, "directory"),
        (tmp_path / "a/b", "No such"),
    ]:
        with pytest.raises(StreamscopeError, match=cause):
            check_writable(path, overwrite=False)


def test_a_gzip_bomb_is_refused_early(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "EXPANSION_CHECKED_FROM", 1 << 20)
    (tmp_path / "bomb.gz").write_bytes(gzip.compress(bytes(1 << 20)) * 4000)
    with pytest.raises(StreamscopeError, match="times its size"):
        read_content(tmp_path / "bomb.gz")


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_looking_at_the_start_loses_nothing(tmp_path, pack):
    data = random.Random(1).randbytes(2_500_000)
    (tmp_path / "input").write_bytes(pack(data))
    with files.open_input(tmp_path / "input") as opened:
        assert opened.start.data == data[: 1 << 20]
        assert opened.content().data == data


def test_an_output_may_not_be_a_link_to_an_input(tmp_path):
    (tmp_path / "in").write_text("x")
    (tmp_path / "out").symlink_to("in")
    check_not_input(tmp_path / "other", [tmp_path / "in"])
    with pytest.raises(StreamscopeError, match="files to read"):
        check_not_input(tmp_path / "out", [tmp_path / "in"])
