"""Tests of the suites, run again inside a real container with podman's default seccomp profile and capabilities."""

import errno
import json
import pathlib
import re

import pytest

from harness import CORDON, execute, make_tree, sh
from projects import WORK

pytestmark = [pytest.mark.slow, pytest.mark.needs("own_kernel")]

NAMESPACE_FLAGS = 0x7e020000

# These set up no mount or network namespace, which the container's root may not do.
TESTS = ["rootless/test_choice.py", "rootless/test_argument_races.py",
         "conformance/test_property.py::test_kernel_explain_and_model_agree",
         "conformance/test_real_work.py::test_git", "conformance/test_real_work.py::test_ssh_agent",
         "conformance/test_real_work.py::test_a_dev_server_opened_from_outside"]


def podman_run(root, *command, options=()):
    """podman is unpacked and not installed, so it gets a /usr of its own."""
    return execute(
        "unshare", "--mount", "sh", "-c", f'mount -t overlay -o lowerdir={WORK}:/usr usr /usr && exec "$@"', "sh",
        "podman", "--cgroup-manager=cgroupfs", "--storage-driver=vfs", "--events-backend=none", "run", "--rm",
        "--network=none", "--volume=/usr:/usr:ro", "--volume=/src:/src:ro", "--env=TEST_BACKEND=rootless",
        "--env=TEST_NATIVE=1", "--env=TEST_ATTEMPTS=300", "--env=TEST_ROUNDS=3", *options, "--rootfs", root,
        *command)


@pytest.fixture
def root(work):
    root = make_tree(work / "root", "usr/", "src/", "work/", "tmp/", "root/", "var/tmp/", "run/", user="root")
    sh("cp -a /etc /home /bin /sbin /lib /lib64 .; chmod 1777 tmp var/tmp", cwd=root)
    return root


def test_in_podman(root):
    confined = podman_run(root, "sh", "-c", "grep Seccomp: /proc/self/status; unshare --mount true")
    assert confined.stdout == "Seccomp:\t2\n" and "not permitted" in confined.stderr, confined.stderr

    result = podman_run(root, "sh", "-c", '"$@"; exit', "sh", "/src/tests/lib/pytest", "--tb=short", *TESTS)
    assert result.returncode == 0 and re.search(r"^\d+ passed\b", result.stdout, re.M), result.stdout + result.stderr


def profile_like_dockers():
    """podman's profile, with what Docker's refuses besides, and with its errno."""
    profile = json.loads(pathlib.Path(WORK, "share/containers/seccomp.json").read_text())
    with_ptrace = {"pidfd_getfd", "kcmp", "process_madvise"}
    refused = {"clone", "clone3", "unshare", "setns", "mount", "umount2", "pivot_root", "keyctl", "fsopen", "open_tree"}
    for rule in profile["syscalls"]:
        rule["names"] = sorted(set(rule["names"]) - with_ptrace - refused)
    profile["syscalls"] = [rule for rule in profile["syscalls"] if rule["names"]] + [
        {"names": sorted(with_ptrace), "action": "SCMP_ACT_ALLOW", "includes": {"caps": ["CAP_SYS_PTRACE"]}},
        {"names": ["clone"], "action": "SCMP_ACT_ALLOW",
         "args": [{"index": 0, "value": NAMESPACE_FLAGS, "op": "SCMP_CMP_MASKED_EQ"}]},
        {"names": ["clone3"], "action": "SCMP_ACT_ERRNO", "errnoRet": errno.ENOSYS}]
    return {**profile, "defaultErrnoRet": errno.EPERM, "defaultErrno": "EPERM"}


@pytest.mark.parametrize("user", ["root", "dev"])
def test_under_a_profile_like_dockers(work, root, user):
    def in_container(*options):
        return podman_run(root, CORDON, "run", "--deny", "secret", "--", "sh", "-c",
                          "grep CapEff /proc/self/status; cat plain secret; touch /var/made",
                          options=[f"--security-opt=seccomp={work}/profile.json", f"--user={user}", "--workdir=/work",
                                   *options])

    (work / "profile.json").write_text(json.dumps(profile_like_dockers()))
    sh("echo plain >work/plain; echo secret >work/secret; chmod 777 var", cwd=root)
    result = in_container()
    assert (result.returncode, result.stdout) == (125, "") and "--cap-add SYS_PTRACE" in result.stderr, result.stderr
    result = in_container("--cap-add=SYS_PTRACE")
    assert result.stdout == "CapEff:\t0000000000000000\nplain\n", result.stderr
    assert "secret: No such file" in result.stderr and "Permission denied" in result.stderr
    assert not (root / "var/made").exists()
