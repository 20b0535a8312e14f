import re

import pytest

from support import cli


def test_demo_really_runs_each_step_and_leaves_nothing_behind(tmp_path, monkeypatch):
    monkeypatch.setenv("CI", "true")
    result = cli("demo", cwd=tmp_path)
    assert (result.returncode, result.stderr) == (0, "")
    pytest.LineMatcher(result.stdout.splitlines()).fnmatch_lines(
        [
            *["1. Script*", "2. Record*", "3. Replay*"],
            *["4. Miss*", "*cookie jar.*", "*biscuit jar.*"],
            *["5. Fuzz*", "*def test_*"],
        ]
    )
    rolls = re.findall(r'times=3\) -> "(\d+)"\n.*cookie_jar\(count=\1\)', result.stdout)
    assert rolls[1] == rolls[2]
    assert list(tmp_path.iterdir()) == []
