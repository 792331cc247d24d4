"""Keeps the raw spool of a command: python capture.py NAME.spool.gz [--check | --cupti PATH] COMMAND..."""

import gzip
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from streamscope.recording.library import collector_path
from streamscope.recording.sanitizer import footprint_variables
from streamscope.recording.settings import Settings

output, *command = sys.argv[1:]
settings = Settings()
if command[0] == "--check":
    settings, command = Settings(injected="checker", extra_variables=footprint_variables()), command[1:]
    os.environ["LD_PRELOAD"] = str(collector_path("checker"))
elif command[0] == "--cupti":
    settings, command = Settings(cupti=Path(command[1])), command[2:]
with tempfile.TemporaryDirectory() as folder:
    subprocess.run(command, env=os.environ | settings.variables(Path(folder)), check=True)
    (spool,) = Path(folder).iterdir()
    Path(output).write_bytes(gzip.compress(spool.read_bytes(), mtime=0))
