"""The notebooks assert their own conclusions, so running them checks those against the bundled data."""

from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

FOLDER = Path(__file__).parents[1] / "notebooks"


@pytest.fixture(params=sorted(FOLDER.glob("*.ipynb")), ids=lambda path: path.stem)
def notebook(request):
    return nbformat.read(request.param, as_version=4)


def test_is_stored_without_outputs(notebook):
    nbformat.validate(notebook)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)


def test_runs_to_a_conclusion_that_it_asserts(notebook):
    NotebookClient(notebook, timeout=200, resources={"metadata": {"path": FOLDER}}).execute()
    last = notebook.cells[-1]
    assert "assert " in last.source
    assert "text/markdown" in last.outputs[-1].data
