import pytest

from tests.formats.nsys.exports import Export


@pytest.fixture
def export(tmp_path):
    return Export(tmp_path / "made-up.sqlite")
