"""`run` without sudo, and what one user can do to the daemon and to another."""

import json
import os
import pathlib
import re
import shutil
import signal
import struct
import subprocess
from errno import EACCES, EBADMSG, EDQUOT, ENOENT, EPERM, EPROTONOSUPPORT, ETIMEDOUT

import pytest

import calls
from daemon_protocol import NOTE, RESERVE, RESUME, SOCKET, START, STATUS, ask, connect, dead_pidfd, request, start
from daemons import CGROUPS, new_cgroup, status
from harness import CORDON, Sandbox, Unconfined, as_user, background, cordon, make_tree, run, sh, wait_for
from internet import ECHO, FAR4


@pytest.mark.usefixtures("network")
def test_run_without_sudo(daemon, home):
    make_tree(home, ".ssh/id_ed25519", "project/")
    result = run(f"touch made; id -G; cat ~/.ssh/id_ed25519; exec 3<>/dev/tcp/{FAR4}/{ECHO}; exit 3",
                 cwd=home / "project", caller="dev")
    assert (result.returncode, result.stdout) == (3, "1000\n") and (home / "project/made").exists()
    assert "denied by credentials.yaml:5" in result.stderr and f"allow with --allow {FAR4}:{ECHO}" in result.stderr
    assert not os.stat(CORDON).st_mode & 0o6000

    def essence(events):
        return sorted(json.dumps({key: value for key, value in event.items() if key not in ("time", "count")})
                      for event in events)

    # The daemon leaves out no program on a client's word, so its log also has the start of the spawner.
    logged = daemon.events()
    (spawner,) = [event for event in logged if event.get("path") == f"{CORDON}-spawner"]
    assert (spawner["op"], spawner["verdict"]) == ("exec", "allow")
    logged.remove(spawner)
    assert set(essence(result.events)) == set(essence(logged))
    assert cordon("doctor", "--backend", "bpf", **as_user("dev")).returncode == 0


def test_roots_run_uses_the_daemon_if_there_is_one(daemon, work):
    sandbox = run("true", cwd=work).events[0]["sandbox"]
    assert {event["sandbox"] for event in daemon.events()} == {sandbox}
    daemon.kill()
    assert run("true", cwd=work).returncode == 0
    refused = run("true", cwd=work, caller="dev")
    assert refused.returncode == 125 and "start the daemon" in refused.stderr


def test_a_run_inside_a_run_only_adds(daemon, work):
    make_tree(work, "outer", "inner", "plain")
    result = run("""cordon run -q --deny inner --except outer --write /work/x -- sh -c '
        cat outer inner plain; touch $TMPDIR/file; echo >/work/x'; cat inner""",
                 "--deny", "outer", "--socket", SOCKET, cwd=work, caller="dev")
    assert result.stdout == "plaininner" and not os.path.exists("/work/x"), result.stderr
    assert [os.path.basename(event["path"]) for event in result.refusals if event["op"] != "unix"] == ["outer", "x"]
    shut = run("cordon run -- true", cwd=work, caller="dev")
    assert shut.returncode == 125 and "in network.sockets" in shut.stderr


def test_the_callers_own_limits_and_filters_are_kept(daemon, work):
    """The filter is cordon's own program for bind(), which stands in for one of systemd's."""
    cgroup = f"{CGROUPS}{new_cgroup()}"
    sh(f"""echo +pids >{CGROUPS}/cgroup.subtree_control; mkdir {cgroup}; echo 77 >{cgroup}/pids.max
        id=$(bpftool -j prog show name bind4 | grep -o '"id":[0-9]*' | head -n 1 | cut -d: -f2)
        bpftool cgroup attach {cgroup} bind4 id $id multi""")
    wrapper = ["sh", "-c", f'echo 0 >{cgroup}/cgroup.procs; exec setpriv --reuid=dev --regid=dev --clear-groups "$@"',
               "-"]
    with Sandbox(None, "--pids", "500", cwd=work, wrapper=wrapper) as sandbox:
        assert calls.read(f"{CGROUPS}/cordon-{sandbox.id}/pids.max") == "77\n"
        assert "bind4" in sh(f"bpftool cgroup show {CGROUPS}/cordon-{sandbox.id}")
    os.rmdir(cgroup)


def test_a_security_module_on_the_callers_cgroup_is_kept(work):
    cgroup, pin = f"{CGROUPS}{new_cgroup()}", "/sys/fs/bpf/no-nice"
    sh(f"""cordon doctor; mkdir {cgroup}; bpftool prog load /src/build/tests/no_nice.bpf.o {pin}
        bpftool cgroup attach {cgroup} lsm_cgroup pinned {pin} multi; rm {pin}""")
    with Sandbox(cwd=work, wrapper=["sh", "-c", f'echo 0 >{cgroup}/cgroup.procs; exec "$@"', "-"]) as sandbox:
        assert sandbox.errno(lambda: os.nice(1)) == EPERM
    os.rmdir(cgroup)
    with Sandbox(cwd=work) as sandbox:
        sandbox.allows(lambda: os.nice(1))


def test_a_run_of_roots_cannot_change_the_daemons_files(daemon, work):
    stored = make_tree(pathlib.Path("/var/log/cordon"), "audit.jsonl.1", user="root") / "audit.jsonl.1"
    with Sandbox(None, "--write", "/run/tests", "--write", "/var/log", user="root", cwd=work) as sandbox:
        for log in daemon.audit, stored:
            sandbox.refuses(lambda: os.close(os.open(log, os.O_WRONLY)), EACCES, op="write", rule="builtin:audit-file")
        policy = daemon.directory / "new.yaml"
        sandbox.refuses(lambda: calls.write(policy), EACCES, op="create", rule="builtin:policy-file")
        sandbox.allows(lambda: (calls.write("/run/tests/other"), calls.write("/var/log/other")))


def test_status_and_stop(daemon, work):
    with Sandbox(None, "--socket", SOCKET, cwd=work, caller="dev") as mine, \
            Sandbox(user="other", caller="other") as theirs:
        def seen(user):
            return {sandbox["id"] for sandbox in status(**as_user(user))["sandboxes"]}

        assert (seen("dev"), seen("other"), seen("root")) == ({mine.id}, {theirs.id}, {mine.id, theirs.id})
        own, foreign = mine.id, theirs.id
        assert json.loads(mine.call(lambda: calls.shell("cordon status --json")))["sandboxes"] == []
        for command in f"stop {own}", f"stop {foreign}", "log", "reload":
            assert mine.call(lambda: subprocess.call(f"cordon {command} 2>/dev/null", shell=True)) == 1
        for command, message in [(f"stop {foreign}", "no sandbox"), ("reload", "takes root"), ("unload", "takes root"),
                                 ("run --user other true", "only root")]:
            assert message in cordon(*command.split(), cwd=work, **as_user("dev")).stderr
        assert "2 sandboxes are running" in cordon("unload").stderr

        refusals = next(each for each in status()["sandboxes"] if each["id"] == foreign)["events"]["deny"]
        assert theirs.errno(lambda: os.mkdir("/var/new")) == EACCES
        metrics = cordon("status", "--prometheus").stdout
        assert f'cordon_events_total{{sandbox="{foreign}",policy="default",verdict="deny"}} {refusals + 1}\n' in metrics
        assert all(re.fullmatch(r'# (HELP|TYPE) \w+ .+|\w+(\{(\w+="[^"]*",?)+\})? \d+', line)
                   for line in metrics.splitlines())
        assert re.search(rf"^{own} +dev +default +enforce ", cordon("status").stdout, re.M)
        assert cordon("stop", own, **as_user("dev")).returncode == 0 and mine.process.wait(60) == 137
        theirs.allows(os.getpid)


def test_status_reports_the_kernels_own_links():
    assert cordon("doctor").returncode == 0 and status()["enforcing"]
    sh("bpftool link detach pinned /sys/fs/bpf/cordon/v2/hooks-*/bind4")
    assert cordon("status").stdout.startswith("NOT")
    assert cordon("doctor").returncode == 0 and status()["enforcing"]


def test_bad_requests_get_an_error_and_harm_nobody(daemon, work):
    make_tree(work, "secret")
    loop = bytes(3 * 64) + struct.pack("=32xI28x", 3) + b"32\0p\0\0"
    with Sandbox({"files": {"deny": ["secret"]}}, user="other", caller="other", cwd=work) as bystander:
        victim, sandbox = bystander.pid, bystander.id.encode()
        stalled = connect()
        assert Unconfined.named("dev").call(start)[0] == 0
        for attempt, code, words in [
            (lambda: ask(connect(), b"GET / HTTP/1.1\r\n\r\n"), EPROTONOSUPPORT, "another protocol"),
            (lambda: ask(connect(), request(STATUS)[:-1]), EBADMSG, "wrong size"),
            (lambda: ask(connect(), request(STATUS) + bytes(9999)), EBADMSG, "too large"),
            (lambda: ask(connect(), request(99)), EBADMSG, "no known kind"),
            (lambda: ask(connect(), request(STATUS), *[0] * 200), EBADMSG, "wrong number of descriptors"),
            (lambda: ask(connect(), request(STATUS, sandbox=b"x" * 256)), EBADMSG, "has no end"),
            (lambda: ask(connect(), request(NOTE, op=17)), EBADMSG, "out of turn"),
            (lambda: ask(connect(), request(RESERVE, uid=0)), EPERM, "only root"),
            (lambda: ask(connect(), request(STATUS), sender=os.pidfd_open(1)), EPERM, "its living sender"),
            (lambda: ask(connect(), request(RESUME, sandbox=sandbox), 0, 0), 3, "no such sandbox"),
            (lambda: start(policy_blob=os.pipe()[0]), EBADMSG, "must be a memfd"),
            (lambda: start(request(START, rows=1 << 31)), EBADMSG, "must be a memfd"),
            (lambda: start(request(START, layout=(9, 0, 0, 3, 0))), EBADMSG, "do not match"),
            (lambda: start(request(START, rows=4, layout=(0, 0, 0, 3, 1)), loop), EBADMSG, "do not nest"),
            (lambda: start(policy_blob=bytes(3 * 64) + b"junk"), EBADMSG, "malformed"),
            (lambda: start(listeners=[calls.serve("0.0.0.0").detach()]), EBADMSG, "on loopback"),
            (lambda: start(child_pidfd=os.pidfd_open(victim)), EPERM, "the caller's own"),
            (lambda: start(no_new_privs=False), EPERM, "no_new_privs"),
        ]:
            got = Unconfined.named("dev").call(attempt)
            assert got[0] == code and words in got[1], (got, words)
        bystander.refuses(lambda: calls.read("secret"), ENOENT, op="read")
        assert bystander.call(lambda: calls.read("/proc/self/cgroup")) == f"0::/cordon-{bystander.id}/command\n"
        assert struct.unpack_from("i", stalled.recv(999), 4)[0] == -ETIMEDOUT


def test_a_reused_pid_is_not_moved(daemon):
    def reuse():
        """A new thread of the kernel's can take the pid first."""
        stale, pid = dev.call(dead_pidfd, True)
        calls.write("/proc/sys/kernel/ns_last_pid", str(pid - 1), 0)
        with background(["setpriv", "--no-new-privs", "cat"], stdin=subprocess.PIPE, **as_user("dev")) as stranger:
            if stranger.pid == pid:
                return dev.call(lambda: start(child_pidfd=stale))[1], calls.read(f"/proc/{pid}/cgroup")

    dev = Unconfined.named("dev")
    error, cgroup = wait_for(reuse, "the pid to be used again")
    assert "No such process" in error and cgroup == "0::/\n"


def test_a_descriptor_that_will_not_close_stalls_nobody(daemon, work):
    daemon.process.send_signal(signal.SIGSTOP)
    try:
        server = Unconfined.named("dev").call(lambda: calls.send_lingering(SOCKET), True)
    finally:
        daemon.process.send_signal(signal.SIGCONT)
    assert run("true", user="other", caller="other", cwd=work).returncode == 0
    assert len(os.listdir(f"/proc/{daemon.process.pid}/task")) > 1
    Unconfined.named("dev").call(lambda: os.close(server), True)


def test_quotas_are_each_users_own(daemon, work):
    def exhaust():
        calls.exhaust = [connect() for _ in range(65)]
        answers = [ask(each, request(RESERVE))[0] for each in calls.exhaust]
        calls.exhaust += [connect() for _ in range(40)]
        return answers, struct.unpack_from("i", calls.exhaust[-1].recv(999), 4)[0]

    dev = Unconfined.named("dev")
    assert dev.call(exhaust, True) == ([0] * 64 + [EDQUOT], -EDQUOT)
    assert run("true", user="other", caller="other", cwd=work).returncode == 0
    Unconfined.everyone.pop("dev").close()


def test_a_run_inside_cannot_claim_a_file_for_the_outer(daemon, work):
    theirs = make_tree(pathlib.Path("/tmp/kept"), "file")
    result = run("cordon run --write /tmp/kept -- ln /tmp/kept/file /tmp/claimed; echo changed >/tmp/kept/file",
                 "--socket", "/run/cordon/control", cwd=work, caller="dev")
    assert [event["op"] for event in result.refusals if event["op"] != "unix"] == ["link", "write"]
    assert (theirs / "file").read_text() == "file"
    shutil.rmtree(theirs)


def test_what_a_run_inside_leaves_is_still_the_outers(daemon, work):
    result = run("""set -e; mkdir /tmp/inner; cd /tmp/inner; cordon run -- touch removed left
        rm removed; echo more >>left""", "--socket", "/run/cordon/control", cwd=work, caller="dev")
    assert result.returncode == 0 and not os.path.exists("/tmp/inner"), result.stderr
