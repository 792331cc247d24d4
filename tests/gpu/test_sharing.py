import hashlib
import json
import shutil
import subprocess
from pathlib import Path

import pytest

from streamscope.workloads.transcode import decoder
from streamscope.workloads.transcode.sizes import Sizes
from tests.commands import run

SOURCE = Path(__file__).parents[2] / "examples" / "small_kernels.cu"

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")]


def test_processes_wait_for_turns_and_threads_of_one_context_do_not(tmp_path):
    """The GPU must not be under MPS."""
    program = tmp_path / "small_kernels"
    subprocess.run(["nvcc", "-O2", "-std=c++17", "-arch=native", SOURCE, "-o", program], check=True)

    def point(*command):
        options = [
            "--json",
            "--force",
            "--sessions",
            4,
            "--duration",
            0.5,
            "--throughput",
            "([0-9.]+) steps/s",
        ]
        return json.loads(run("sweep", *options, *command, cwd=tmp_path).stdout)["curves"][0]["points"][0]

    processes, threads = point(program, 1), point("--one-process", program, "{n}")
    sharing = processes["sharing"]
    assert len(sharing["processes"]) == 4
    assert sharing["unknown_waits"] < 0.1 * sharing["changes"]
    assert 0.5 * processes["blocked_ns_per_frame"] < processes["waited_ns_per_frame"]
    assert (threads["sharing"], threads["waited_ns_per_frame"]) == (None, 0)


@pytest.mark.skipif(not Path("/usr/include/ffnvcodec").exists(), reason="needs nv-codec-headers")
def test_the_sessions_in_cpp_give_the_checksum_of_the_workload(tmp_path):
    program, clip = tmp_path / "transcode", tmp_path / "clip.h264"
    build = ["nvcc", "-O2", "-std=c++17", "-arch=native", f"-I{Path(decoder.__file__).parent}", "-o", program]
    subprocess.run([*build, SOURCE.with_name("transcode.cu")], check=True)
    clip.write_bytes(decoder.make_clip(Sizes(540), "h264"))
    printed = run("workload", "transcode", "--height", 540, "--aq", 1, "--decode-only", "--frames", 45).stdout
    for variant in ("sync", "nosync"):
        hashes = subprocess.check_output([program, "--hashes", "45", clip, "1", variant])
        assert f"checksum={hashlib.sha256(hashes).hexdigest()[:16]}" in printed
