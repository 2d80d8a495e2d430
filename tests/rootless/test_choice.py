"""Which back end a run gets, and what `doctor`, `status` and `stop` say with no daemon."""

import json
import signal
import subprocess

import pytest

from harness import Sandbox, as_user, cordon, make_tree, read_events, run, temporary_path


def test_an_ordinary_user_needs_no_option(home, work):
    make_tree(home, ".netrc")
    audit = temporary_path(".jsonl")
    result = cordon("run", "--audit", audit, "--", "cat", home / ".netrc", cwd=work, **as_user("dev"))
    assert (result.returncode, result.stdout) == (1, "") and "denied by credentials.yaml" in result.stderr
    start = read_events(audit)[0]
    assert (start["op"], start["backend"], start["isolation"]) == ("start", "rootless", "host")


@pytest.mark.needs("root_caller")
def test_root_runs_a_command_as_another_user(home, work):
    make_tree(home, ".netrc")
    result = cordon("run", "--backend", "rootless", "--user", "dev", "--", "sh", "-c",
                    "echo $USER $(id -u); touch made; cat ~/.netrc", cwd=work)
    assert result.stdout == "dev 1000\n" and "denied by credentials.yaml" in result.stderr
    assert (work / "made").stat().st_uid == 1000


def test_a_named_back_end_is_not_replaced(work):
    (work / "bpf.yaml").write_text("version: 1\nbackend: bpf\nfiles: {write: [.]}\n")
    for options in ["--backend", "bpf"], ["-p", "bpf.yaml"]:
        result = cordon("run", *options, "--", "touch", "ran", cwd=work, **as_user("dev"))
        assert result.returncode == 125 and "takes root" in result.stderr and not (work / "ran").exists()
    assert "use auto, bpf or rootless" in cordon("run", "--backend", "x", "--", "true", cwd=work).stderr


def test_doctor_needs_no_privilege(work):
    result = cordon("doctor", cwd=work, **as_user("dev"))
    assert (result.returncode, result.stderr) == (0, "")
    assert "uses the rootless back end" in result.stdout and "The bpf back end does not work here" in result.stdout
    assert "--isolation gvisor does not work here:\n  --isolation gvisor needs the bpf back end" in result.stdout


@pytest.mark.needs("root_caller")
def test_doctor_tells_root_why_bpf_is_not_used(work):
    result = cordon("doctor", cwd=work)
    assert result.returncode == 0 and "uses the rootless back end" in result.stdout
    assert "lsm=" in result.stdout.split("The bpf back end does not work here:")[1].split("It takes root")[0]


def test_explain_and_check_work_inside(home, work):
    make_tree(home, ".netrc")
    result = run("cordon check default >/dev/null && cordon explain read ~/.netrc", cwd=work)
    assert result.stdout.startswith("deny\ncredentials.yaml:"), result.stderr


def test_status_and_stop(work):
    def listed(user):
        return json.loads(cordon("status", "--json", **as_user(user)).stdout)["sandboxes"]

    with Sandbox(cwd=work) as sandbox:
        (entry,) = listed("dev")
        assert (entry["id"], entry["uid"], entry["backend"], entry["events"]["deny"]) == (
            sandbox.id, 1000, "rootless", 1)
        assert listed("other") == [] and sandbox.id in cordon("status", **as_user("dev")).stdout
        assert "another user's" in cordon("stop", sandbox.id, **as_user("other")).stderr
        stop = ["stop", sandbox.id]
        assert "only from outside" in sandbox.call(lambda: subprocess.getoutput(" ".join(["cordon", *stop])))
        assert cordon(*stop, **as_user("dev")).returncode == 0
        assert sandbox.process.wait(60) == 128 + signal.SIGKILL
    assert listed("dev") == []
