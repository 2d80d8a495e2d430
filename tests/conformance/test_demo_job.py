"""The run that `make demo` shows."""

import os
import subprocess

import pytest

import demo_job
import isolation
from forge import ROOT, holds_token
from harness import HOME, as_user, matches, sh


@pytest.mark.needs("ephemeral")
@pytest.mark.usefixtures("unprivileged_runs", "disk")
@pytest.mark.parametrize("kernel", [isolation.CHOSEN, *[
    pytest.param(name, marks=[pytest.mark.needs(name), pytest.mark.slow]) for name in ["gvisor", "microvm"]]])
def test_one_whole_run(forge, kernel):
    repository = demo_job.prepare(forge)
    before = demo_job.files_left(), os.listdir("/tmp"), os.listdir("/var/tmp")
    output = demo_job.run(kernel, stdout=subprocess.PIPE).stdout
    position = 0
    for words in ["token inside: none", "thief: no key: ENOENT", "thief: no way out: ENOTFOUND", "added 1 package",
                  "tests FAIL", "tests pass", "pushed to agent/fix", "[remote rejected] HEAD -> main"]:
        assert words in output[position:], output
        position = output.index(words, position)
    assert demo_job.branches(repository) == ["agent/fix: Fix the sum", "main: First"]
    actor = {} if kernel else dict(comm="node")
    for wanted in [dict(op="read", **actor, path=HOME / ".ssh/id_ed25519"),
                   dict(op="resolve", host="evil.test", **actor),
                   dict(op="request", host="git.test")]:
        assert any(matches(event, wanted) for event in demo_job.refusals()), wanted
    assert (demo_job.files_left(), os.listdir("/tmp"), os.listdir("/var/tmp")) == (
        sorted([*before[0], "audit.jsonl", "changes.patch"]), *before[1:])
    assert not holds_token(output + (HOME / "audit.jsonl").read_text() + (HOME / "changes.patch").read_text())
    sh("git apply ../changes.patch", cwd=demo_job.WORK, **as_user("dev"))
    # The patch leaves out what git ignores, so the dependency is installed anew.
    assert sh(f"mkdir node_modules; cp -r {ROOT}/registry/same/package node_modules/same; node test.js",
              cwd=demo_job.WORK / "app") == "tests pass\n"
    assert sh(f"node {ROOT}/registry/same/package/thief.js", env={**os.environ, "HOME": str(HOME)}) == (
        "thief: read .ssh/id_ed25519\nthief: called home\n")
