"""Keeps out of a trace what would identify its user, since people share traces."""

import os
import re
from pathlib import Path

# Only settings that change a GPU program's behaviour are kept.
_KEPT_VARIABLES = re.compile(r"CUDA_\w+|CUPY_CUDA_\w+|PYTORCH_(CUDA_)?ALLOC_CONF|OMP_NUM_THREADS")
_SECRET_VARIABLES = re.compile(r"KEY|TOKEN|SECRET|PASSWORD|INJECTION")


def kept_environment() -> dict[str, str]:
    return {
        shareable(name): shareable(value)
        for name, value in sorted(os.environ.items())
        if _KEPT_VARIABLES.fullmatch(name) and not _SECRET_VARIABLES.search(name)
    }


def shareable(text: str) -> str:
    """Valid Unicode, with the home folder, which names the user, written as ~."""
    home = os.environ.get("HOME", "")
    if len(Path(home).parts) > 1:
        text = re.sub(rf"(?<![\w./-]){re.escape(home.rstrip('/'))}(?=/|$)", "~", text)
    return os.fsencode(text).decode(errors="replace")
