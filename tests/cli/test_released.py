"""The policies that the last release shipped or showed still load. Its logs and pins are in bpf/test_upgrade.py."""

import subprocess

import pytest
from pages import FENCE
from product import CORDON, TOP, output

COMMIT = output("/usr/bin/python3", "-Bc", "import released; print(released.COMMIT)", cwd=TOP / "tests/lib").strip()


def released_policies():
    for path in output("git", "ls-tree", "-r", "--name-only", COMMIT, "policies", "packaging/examples", "docs",
                       cwd=TOP).split():
        text = output("git", "show", f"{COMMIT}:{path}", cwd=TOP)
        if path.endswith(".yaml"):
            yield pytest.param(text, id=path)
        for number, example in enumerate(block[2] for block in FENCE.finditer(text) if block[1] == "yaml"):
            yield pytest.param(example, id=f"{path}:{number}")


@pytest.mark.parametrize("text", released_policies())
def test_a_policy_of_the_last_release_is_valid(tmp_path, text):
    (tmp_path / "old.yaml").write_text(text)
    result = subprocess.run([CORDON, "check", "old.yaml"], cwd=tmp_path, env={"PATH": tmp_path}, capture_output=True)
    assert result.returncode == 0, result.stderr
