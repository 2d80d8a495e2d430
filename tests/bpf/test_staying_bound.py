"""What an attached policy binds stays bound, whatever the set-up, a reload or the host's mounts do."""

import json
import os
import signal
import subprocess
from errno import EACCES, ENOENT

import pytest

import calls
from daemons import CGROUPS, CgroupMember, new_cgroup, status
from harness import CORDON, cordon, make_tree, refusals, sh, wait_for


def as_first_process(work, script):
    """The guest's first process runs the script in a subshell, as a service manager would set a service up."""
    (work / "done").unlink(missing_ok=True)
    calls.write("/run/pid1-script", f"{script}\n: >{work}/done", os.O_CREAT | os.O_TRUNC)
    os.kill(1, signal.SIGUSR1)
    wait_for((work / "done").exists, "the first process")


@pytest.mark.parametrize("start", ["exec cat {secret}", "cat {secret}; true"], ids=["itself", "its child"])
def test_a_set_up_that_leaves_the_cgroup_starts_nothing(daemon, work, start):
    make_tree(work, "secret")
    bound, other = new_cgroup(), new_cgroup()
    sh(f"mkdir -p {CGROUPS}{bound}/below {CGROUPS}{other}")
    daemon.attach("p", [bound], files={"deny": [work / "secret"]})

    def moved(first, then):
        as_first_process(work, f"""(echo 0 >{CGROUPS}{first}/cgroup.procs; echo 0 >{CGROUPS}{then}/cgroup.procs
            {start.format(secret=work / "secret")}) >{work}/out 2>&1""")
        return calls.read(work / "out")

    assert "Operation not permitted" in moved(bound, other)
    (event,) = wait_for(lambda: refusals(daemon.events()), "the refusal")
    assert (event["op"], event["rule"], event["cgroup"], event["sandbox"]) == ("exec", "builtin:outside", other, "p")
    assert moved(bound, f"{bound}/below") == f"cat: {work}/secret: No such file or directory\n"
    assert moved(other, "") == "secret"


def test_the_record_of_a_set_up_ends_with_it(daemon, work):
    def records():
        return json.loads(sh("bpftool -j map dump pinned /sys/fs/bpf/cordon/v2/maps/setup_policies"))

    cgroup = new_cgroup()
    sh(f"mkdir {CGROUPS}{cgroup}; mkfifo {work}/wait")
    daemon.attach("p", [cgroup])
    as_first_process(work, f"(echo 0 >{CGROUPS}{cgroup}/cgroup.procs; read -r _ <{work}/wait) &")
    wait_for(records, "the record")
    calls.write(work / "wait", "\n")
    wait_for(lambda: not records(), "the record to go")


CHANGES = {
    "removed": lambda daemon, cgroup: (daemon.directory / "p.yaml").unlink(),
    "moved": lambda daemon, cgroup: daemon.write("p", [f"{cgroup}/elsewhere"]),
    "a guard": lambda daemon, cgroup: daemon.write("p", [cgroup], default="allow"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_freeing_a_process_takes_force(daemon, work, change):
    make_tree(work, "secret")
    cgroup = new_cgroup()
    daemon.attach("p", [cgroup], files={"deny": [work / "secret"]})
    with CgroupMember(daemon, "p", f"{cgroup}/unit", cwd=work) as member:
        CHANGES[change](daemon, cgroup)
        for command in "reload", "reload", "unload":
            result = cordon(command)
            assert result.returncode == 1 and f"in {cgroup}/unit would lose" in result.stderr
            assert "--force" in result.stderr
        daemon.process.send_signal(signal.SIGHUP)
        wait_for(lambda: [event["detail"] for event in daemon.events() if event["op"] == "reload"].count("failed") == 3)
        if change == "removed":
            daemon.kill()
            assert cordon("unload").returncode == 1 and daemon.start()
        assert [(each["cgroups"], each["default"]) for each in status()["attached"]] == [(cgroup, "deny")]
        member.refuses(lambda: calls.read("secret"), ENOENT, op="read")
        assert cordon("reload", "--force").returncode == 0
        assert member.call(lambda: calls.read("secret")) == "secret"


def test_cgroups_that_are_nested_very_deeply(daemon, work):
    make_tree(work, "secret")
    cgroup = new_cgroup()
    daemon.attach("p", [cgroup], files={"deny": [work / "secret"]})
    sh(f"mkdir -p {CGROUPS}{cgroup}{'/a' * 300}")
    with CgroupMember(daemon, "p", cgroup + "/a" * 300, cwd=work) as member:
        assert cordon("reload").returncode == 0
        (daemon.directory / "p.yaml").unlink()
        assert f"in {cgroup}{'/a' * (24 - cgroup.count('/'))} would lose" in cordon("reload").stderr
        assert member.errno(lambda: calls.read("secret")) == ENOENT


def test_a_slice_cannot_change_what_runs_trust(daemon, home):
    state = make_tree(home, ".local/state/cordon/") / ".local/state/cordon"
    cgroup = new_cgroup()
    daemon.attach("p", [cgroup], files={"write": ["~"]})
    with CgroupMember(daemon, "p", cgroup) as member:
        member.refuses(lambda: calls.write(state / "planted"), EACCES, op="create", rule="builtin:cordon")
        member.allows(lambda: calls.write(state.with_name("other")))


def test_changes_that_free_nobody_need_no_force(daemon, work):
    make_tree(work, "secret")
    cgroup, rules = new_cgroup(), {"files": {"deny": [work / "secret"]}}
    sh(f"mkdir -p {CGROUPS}{cgroup}/idle")
    daemon.write("g", [cgroup], default="allow")
    daemon.attach("p", [cgroup], **rules)
    with CgroupMember(daemon, "renamed", f"{cgroup}/unit", cwd=work) as member:
        for name in "g", "p":
            (daemon.directory / f"{name}.yaml").unlink()
        daemon.attach("renamed", [f"{cgroup}/unit"], **rules)
        member.refuses(lambda: calls.read("secret"), ENOENT, op="read")
    (daemon.directory / "renamed.yaml").unlink()
    assert cordon("reload").returncode == 0


@pytest.mark.parametrize("wrapper, cause", [
    ("unshare -pfm", "a container's PID namespace"), ("unshare -pfm --mount-proc", "a container's PID namespace"),
    ("unshare -m sh -c 'mount -t tmpfs own /home; exec \"$@\"' -", "/home is mounted in this mount namespace"),
    ("unshare -m sh -c 'mount -t tmpfs own /run; exec \"$@\"' -", "/run/cordon here is not the one")])
def test_no_daemon_in_a_container(work, wrapper, cause):
    assert cordon("doctor").returncode == 0
    result = subprocess.run(f"{wrapper} {CORDON} daemon --policies {work}; exit $?", shell=True, text=True,
                            capture_output=True, timeout=120)
    assert result.returncode == 1 and cause in result.stderr and status()["attached"] == []


@pytest.mark.parametrize("kept_by", ["namespace", "directory"])
def test_a_guard_holds_on_a_dropped_mount(daemon, work, kept_by):
    sh("mkdir outer; mount -t tmpfs outer outer; cd outer; mkdir guarded other; mount -t tmpfs a guarded"
       "; mount -t tmpfs b other; echo -n key >guarded/key; echo -n plain >other/plain", cwd=work)
    cgroup = new_cgroup()
    daemon.attach("g", [cgroup], default="allow", files={"deny": [work / "outer/guarded/key"]})

    def keep():
        if kept_by == "namespace":
            calls.enter_namespaces()
            calls.mount("none", "/", None, calls.MS_REC | 1 << 18)
        return [os.open(work / "outer" / name, os.O_PATH) for name in ("guarded", "other")]

    with CgroupMember(daemon, "g", cgroup) as member, CgroupMember(daemon, "g", new_cgroup()) as unbound:
        (guarded, other), (control, _) = member.call(keep, True), unbound.call(keep, True)
        sh(f"umount -l {work}/outer")
        assert member.errno(lambda: calls.read("key", dir_fd=guarded)) == ENOENT
        member.logs(verdict="deny", op="read", rule="builtin:unplaced")
        assert unbound.call(lambda: calls.read("key", dir_fd=control)) == "key"
        assert member.allows(lambda: calls.read("plain", dir_fd=other)) == "plain"
        member.allows(lambda: (calls.enter_namespaces() if kept_by == "directory" else None,
                               calls.mount("none", "/home", "tmpfs"), calls.write("/home/own")))
