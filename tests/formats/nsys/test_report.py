import shlex

import pytest

from streamscope import StreamscopeError
from tests.formats.nsys.exports import load, unpacked


@pytest.fixture
def report(tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    (tmp_path / "my run").write_bytes(b"NVIDIA Tegra Profiler Report 2025@3")
    return tmp_path / "my run"


def stand_in_for_nsys(folder, script):
    (folder / "bin/nsys").write_text(f"#!/bin/sh\n{script}\n")
    (folder / "bin/nsys").chmod(0o755)


def test_without_nsys_the_message_gives_the_command(report):
    with pytest.raises(StreamscopeError, match=r"run `nsys export --type sqlite '.*/my run'`"):
        load(report)


def test_a_report_is_exported_away_from_its_folder(report, tmp_path):
    export = unpacked("event_chain", tmp_path / "bin/export")
    stand_in_for_nsys(tmp_path, f'test -s "$4" && /bin/cp {shlex.quote(str(export))} "${{3#--output=}}"')
    assert len(load(report).work) == 80
    assert sorted(path.name for path in tmp_path.iterdir()) == ["bin", "my run"]


def test_a_failed_export_tells_what_nsys_said(report, tmp_path):
    stand_in_for_nsys(tmp_path, "echo 'version too new' >&2; exit 1")
    with pytest.raises(StreamscopeError, match=r"my run: nsys could not export it \(version too new\)"):
        load(report)
