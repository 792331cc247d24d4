import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from streamscope.cli import main

SAMPLES = Path(__file__).parents[3] / "sample_traces"


@pytest.mark.parametrize(
    ("change", "clears"), [({}, True), ({"complete": False}, False), ({"exit_status": 3}, False)]
)
def test_a_saved_check_that_did_not_see_the_end_clears_no_sync(tmp_path, change, clears):
    saved = tmp_path / "check.json"
    saved.write_text(json.dumps(json.loads((SAMPLES / "thrust-sync.check.json").read_text()) | change))
    words = ["explain", str(SAMPLES / "thrust-sync.json.gz"), "--safety", str(saved), "--json"]
    syncs = json.loads(CliRunner().invoke(main, words).stdout)["safety"]["syncs"]
    assert any(sync["verdict"] == "removable" for sync in syncs) == clears
