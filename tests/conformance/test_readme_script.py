"""The README's script that tries a job five times at once, as it stands there."""

import pathlib
import re

import pytest

from harness import as_user, make_tree, sh
from lasting import wait_until_all_have_gone

pytestmark = [pytest.mark.long, pytest.mark.needs("ephemeral"), pytest.mark.usefixtures("disk", "unprivileged_runs")]

# Each job waits until the host has seen all five, so the script would hang if they ran in turn.
IMPROVE = """#!/bin/sh
echo $((TRY * 7 % 11)) >score; touch by-$TRY; git add .; git commit -qm "try $TRY"
echo ready; until [ -e {go} ]; do sleep 0.05; done
"""


def test_the_best_of_five_is_applied(work):
    script = re.search(r"```sh\n(for n in 1 2 3 4 5.*?)```", pathlib.Path("/src/README.md").read_text(), re.S)[1]
    project = make_tree(work / "project", "improve", "rate")
    (project / "improve").write_text(IMPROVE.format(go=work / "go"))
    (project / "rate").write_text("#!/bin/sh\ncat score\n")
    sh("chmod +x *; git init -q; git add .; git commit -qm old", cwd=project, **as_user("dev"))
    sh(f"({script}) | {{ grep -cm5 ready; touch {work}/go; cat; }}", cwd=project, **as_user("dev"))
    assert len(script.splitlines()) <= 10
    assert sh("git log --format=%s; git status --short; ls", cwd=project, **as_user("dev")).split() == [
        "try", "3", "old", "by-3", "improve", "rate", "score"]
    wait_until_all_have_gone()
