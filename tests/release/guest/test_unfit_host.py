"""The package on a host that was booted without bpf in lsm=."""

from harness import as_user, sh
from server import KEY, PROJECT, assert_nothing_is_left, assert_the_slice_starts_nothing, attempt, succeed, unit


def test_it_installs_and_the_daemon_says_why_it_fails_once():
    assert "the daemon did not start" in succeed("dpkg -i /src/this.deb")
    # A unit that is to be tried again is "activating".
    assert unit("cordon", "UnitFileState", "ActiveState", "NRestarts") == ["enabled", "failed", "0"]
    assert sh("journalctl --sync; journalctl -t cordon").count("boot with: lsm=") == 1


def test_nothing_starts_unconfined():
    sh("cp /usr/share/cordon/examples/agents.yaml /etc/cordon/policies.d")
    assert attempt("cordon run --backend bpf -- touch started", cwd=PROJECT, **as_user("dev")).returncode == 125
    assert_the_slice_starts_nothing()


def test_a_user_can_run_without_it():
    job, dev = f"sh -c 'echo built >made; cat made {KEY}'", dict(cwd=PROJECT, **as_user("dev"))
    result = attempt(f"cordon run -- {job}", **dev)
    assert result.returncode == 1 and result.stdout.startswith(f"built\ncat: {KEY}: No such file or directory\n")
    assert f"read {KEY}" in result.stdout and attempt(job, **dev).stdout == "built\n.ssh/id_ed25519"


def test_it_can_be_purged(before):
    succeed("dpkg -P cordon")
    assert_nothing_is_left(before)
