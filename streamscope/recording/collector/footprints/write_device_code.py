"""Compiles patch.cu and harvest.cu for each kind of GPU, into a header. The build runs this.

It uses NVRTC and ptxas, which pip installs, so that building needs no nvcc.
"""

import ctypes
import subprocess
import sys
import tempfile
from pathlib import Path

import nvidia.cuda_nvcc
import nvidia.cuda_nvrtc

ARCHITECTURES = (70, 75, 80, 86, 89, 90, 100, 120)
_HERE = Path(__file__).parent


def _ptx(source: str, *options: str) -> bytes:
    nvrtc = ctypes.CDLL(str(Path(next(iter(nvidia.cuda_nvrtc.__path__)), "lib/libnvrtc.so.12")))
    program, size = ctypes.c_void_p(), ctypes.c_size_t()
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"device.cu", 0, None, None)
    words = [word.encode() for word in ("-std=c++17", f"-I{_HERE}", *options)]
    failed = nvrtc.nvrtcCompileProgram(program, len(words), (ctypes.c_char_p * len(words))(*words))
    result = "ProgramLog" if failed else "PTX"
    nvrtc[f"nvrtcGet{result}Size"](program, ctypes.byref(size))
    nvrtc[f"nvrtcGet{result}"](program, output := ctypes.create_string_buffer(size.value))
    if failed:
        raise SystemExit(output.value.decode())
    return output.value


def cubin(source: str, architecture: int, as_patch: bool = False) -> bytes:
    ptxas = Path(next(iter(nvidia.cuda_nvcc.__path__)), "bin/ptxas")
    # Without -rdc, device functions that no kernel calls would be dropped.
    ptx = _ptx(source, f"-arch=compute_{architecture}", *["-rdc=true"] * as_patch)
    with tempfile.NamedTemporaryFile() as output:
        options = [f"-arch=sm_{architecture}", "-w", *["--compile-as-tools-patch"] * as_patch]
        subprocess.run([ptxas, *options, "-o", output.name, "-"], input=ptx, check=True)
        return Path(output.name).read_bytes()


def _array(name: str, architecture: int) -> str:
    code = cubin((_HERE / f"{name}.cu").read_text("utf-8"), architecture, as_patch=name == "patch")
    return f"alignas(16) const unsigned char {name}_{architecture}[] = {{{','.join(map(str, code))}}};"


if __name__ == "__main__":
    arrays = [_array(name, one) for one in ARCHITECTURES for name in ("patch", "harvest")]
    rows = ", ".join(f"{{{one}, patch_{one}, harvest_{one}}}" for one in ARCHITECTURES)
    Path(sys.argv[1]).write_text("\n".join([*arrays, f"const DeviceCode kDeviceCode[] = {{{rows}}};\n"]))
