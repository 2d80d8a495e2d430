"""What `cordon check` says of an attached policy's targets. Each of these files still loads."""

import json
import subprocess

import pytest
from product import CORDON

LOCKS_OUT = "with no 'default' this is a deny policy"


@pytest.mark.parametrize("target, default, warning", [
    ("user.slice", None, LOCKS_OUT), ("/user.slice/", None, LOCKS_OUT), ("user-1000.slice", None, LOCKS_OUT),
    ("ssh.service", None, LOCKS_OUT), ("users.slice", "allow", "not in systemd's user.slice"),
    ("/User.slice/x", "allow", "not in systemd's user.slice"), ("!user-1001.slice", "allow", "binds nothing"),
    ("user.slice", "allow", None), ("user-1000.slice", "deny", None), ("agents.slice", None, None),
    ("system-getty.slice", "allow", None), ("-.slice", "allow", None)])
def test_targets(tmp_path, target, default, warning):
    policy = {"version": 1, "attach": {"cgroups": [target]}, "files": {"deny": ["~/.ssh"]}}
    (tmp_path / "p.yaml").write_text(json.dumps(policy | ({"default": default} if default else {})))
    result = subprocess.run([CORDON, "check", tmp_path / "p.yaml"], capture_output=True, text=True)
    assert result.returncode == 0 and (warning in result.stderr if warning else not result.stderr), result.stderr
    assert result.stderr.count("\n") <= 1
