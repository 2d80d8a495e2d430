"""Hosts that cannot enforce, and the programs' own life in the kernel."""

import glob
import os
import pathlib
import subprocess
from errno import ENOENT

import pytest

import calls
from daemons import status
from harness import CORDON, Sandbox, as_user, cordon, make_tree, sh, wait_for

PINS = "/sys/fs/bpf/cordon"


def refuses_to_start(work, message, prepare="", **options):
    for command, code in [("doctor --backend bpf", 1), ("run --backend bpf -- touch started", 125)]:
        line = f"{prepare}\nexec {CORDON} {command}"
        result = subprocess.run(["unshare", "-m", "sh", "-ec", line] if prepare else ["sh", "-c", line],
                                cwd=work, text=True, capture_output=True, **options)
        assert result.returncode == code and message in result.stderr, result
    assert not (work / "started").exists()


def test_doctor_on_a_good_host():
    os.makedirs("/run/cordon/probe", exist_ok=True)  # as a start with no enforcement leaves it
    result = cordon("doctor")
    assert result.returncode == 0 and "refused a forbidden operation" in result.stdout
    assert "uses the bpf back end" in result.stdout


@pytest.mark.no_bpf_lsm
def test_without_bpf_among_the_lsms(work):
    sh("mount -t securityfs none /sys/kernel/security")
    active = calls.read("/sys/kernel/security/lsm")
    sh("umount /sys/kernel/security")
    assert "bpf" not in active
    refuses_to_start(work, f"boot with: lsm={active},bpf\n")
    result = cordon("doctor")
    assert result.returncode == 0 and "uses the rootless back end" in result.stdout, result
    assert f"boot with: lsm={active},bpf\n" in result.stdout


@pytest.mark.no_bpf_lsm
def test_the_self_test_does_not_trust_the_lsm_list(work):
    refuses_to_start(work, "the kernel did not refuse a forbidden operation", """
        mount -t tmpfs none /sys/kernel/security; echo bpf >/sys/kernel/security/lsm
        mountpoint -q /sys/fs/bpf || nsenter -t 1 -m mount -t bpf none /sys/fs/bpf""")


NOTHING_PINNED = "mount -t bpf none /sys/fs/bpf"


def test_missing_privilege_btf_or_cgroups(work):
    refuses_to_start(work, "takes root; use sudo", **as_user("dev"))
    refuses_to_start(work, "CONFIG_DEBUG_INFO_BTF", "mount -t tmpfs none /sys/kernel/btf")
    refuses_to_start(work, "cgroup v2 is not mounted", "umount /sys/fs/cgroup")


def test_a_kernel_that_refuses_the_load(work):
    refuses_to_start(work, "refuses to load BPF-LSM programs", NOTHING_PINNED,
                     preexec_fn=lambda: calls.forbid("bpf"))


def test_an_unknown_prototype_stops_the_start(work):
    types = pathlib.Path("/sys/kernel/btf/vmlinux").read_bytes()
    (work / "btf").write_bytes(types.replace(b"\0iattr\0", b"\0other\0"))
    refuses_to_start(work, "inode_setattr hook has a prototype that cordon does not know",
                     f"{NOTHING_PINNED}; mount --bind btf /sys/kernel/btf/vmlinux")


def test_a_chroot_is_refused(work):
    make_tree(work, "jail/")
    result = subprocess.run(["unshare", "-m", "sh", "-ec", f"""
        mount --rbind / jail; mount -t tmpfs none jail/run; exec chroot jail {CORDON} doctor"""],
                            cwd=work, text=True, capture_output=True)
    assert result.returncode == 1 and "cannot work in a chroot" in result.stderr, result


def test_a_failed_look_at_bpffs_mounts_no_other(work):
    """That would hide the pins, and the command would start with no attached policy."""
    tracer = "strace -o /dev/null -P /sys/fs/bpf -e trace=statfs"
    assert sh(f"{tracer} {CORDON} run -- echo started", cwd=work) == "started\n"
    mounts = calls.read("/proc/self/mountinfo")
    result = subprocess.run(f"{tracer} -e inject=statfs:error=EIO {CORDON} run -- echo started", shell=True,
                            cwd=work, text=True, capture_output=True)
    assert (result.returncode, result.stdout) == (125, "") and "cannot look at /sys/fs/bpf" in result.stderr, result
    assert calls.read("/proc/self/mountinfo") == mounts


def links():
    return sh("bpftool link show | grep -c '^[0-9]' || true")


def test_hooks_that_have_gone_are_attached_anew(work):
    make_tree(work, "secret")
    assert cordon("doctor").returncode == 0
    before = sorted(glob.glob(f"{PINS}/v2/hooks-*/*"))
    os.unlink(next(pin for pin in before if pin.endswith("/file_open")))
    assert not status()["enforcing"]
    with Sandbox({"files": {"deny": ["secret"]}}, cwd=work) as sandbox:
        sandbox.refuses(lambda: calls.read("secret"), ENOENT, op="read")
    assert status()["enforcing"] and sorted(glob.glob(f"{PINS}/v2/hooks-*/*")) == before


def test_records_that_cannot_be_read_are_not_taken_for_none(work):
    make_tree(work, "secret")
    with Sandbox({"files": {"deny": ["secret"]}}, cwd=work) as sandbox:
        for call, path in ("getdents64", ""), ("read", f"/{sandbox.id}"):
            for command in "unload", "status":
                result = subprocess.run(["strace", "-o", "/dev/null", "-P", f"/run/cordon/sandboxes{path}", "-e",
                                         f"inject={call}:error=EIO", CORDON, command], text=True, capture_output=True)
                assert result.returncode == 1 and "cannot read /run/cordon/sandboxes" in result.stderr, result
        sandbox.refuses(lambda: calls.read("secret"), ENOENT, op="read")


@pytest.mark.parametrize("link", ["/etc/cordon", "/etc/cordon/policies.d"])
def test_a_directory_that_is_away_is_not_an_empty_one(work, link):
    sh(f"mkdir -p {os.path.dirname(link)}; ln -s /away {link}")
    try:
        result = cordon("daemon", "--audit", work / "log")
    finally:
        sh("rm -r /etc/cordon")
    assert result.returncode == 1 and "cannot read /etc/cordon/policies.d" in result.stderr, result


def test_a_daemon_that_cannot_tell_whether_it_enforces_marks_no_unit(daemon):
    daemon.attach("guard", ["some.slice"], default="allow")
    assert os.listdir("/run/cordon/attached") == ["some.slice"]
    daemon.kill()
    assert not os.path.ismount("/sys/kernel/security")
    assert daemon.start("strace", "-D", "-o", "/dev/null", "-e", "trace=fsopen", "-e", "inject=fsopen:error=EPERM")
    assert "cannot tell whether the BPF security module is active" in daemon.errors.read_text()
    assert os.listdir("/run/cordon/attached") == [] and len(status()["attached"]) == 1


def test_upgrade_and_unload(work):
    """Another build's programs are pinned under another digest, which is all that tells them apart."""
    make_tree(work, "secret")
    with Sandbox({"files": {"deny": ["secret"]}}, cwd=work) as sandbox:
        before, (current,) = links(), glob.glob(f"{PINS}/v2/hooks-*")
        os.rename(current, f"{PINS}/v2/hooks-older")

        def retry_denied():
            attempts = 0
            while not os.path.exists("upgraded"):
                assert calls.libc.open(b"secret", os.O_RDONLY) < 0
                attempts += 1
                calls.libc.usleep(5000)
            return attempts

        sandbox.send(retry_denied)
        assert cordon("doctor").returncode == 0
        (work / "upgraded").touch()
        assert sandbox.receive()[1] > 0
        assert glob.glob(f"{PINS}/v2/hooks-*") == [current]
        wait_for(lambda: links() == before, "the old links to go")
        sandbox.refuses(lambda: calls.read("secret"), ENOENT, op="read")
        refused = cordon("unload")
        assert refused.returncode == 1 and "1 sandbox is running" in refused.stderr

    assert cordon("unload").returncode == 0 and not os.path.exists(PINS)
    wait_for(lambda: links() == "0\n" and not sh("bpftool map show | grep sandboxes || true"), "all to go")
