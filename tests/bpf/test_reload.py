"""A reload as an operator meets it: what it warns of, refuses and reports, and what becomes of the proxies."""

import contextlib
import os
import signal
import subprocess
from errno import ENOENT

import pytest

import calls
from daemons import CGROUPS, CgroupMember, enter, metrics, new_cgroup, problems, status
from harness import CORDON, as_user, cordon, execute, host_file, is_alive, make_tree, run, sh, wait_for
from internet import ECHO


def proxies():
    """The oldest first."""
    return [int(pid) for pid in sh("ps -C cordon-proxy -o pid= --sort=start_time || true").split()]


def hold_connection(member):
    def dial():
        connection = calls.dial("echo.test", ECHO)
        connection.send(b"?")
        connection.recv(1)
        return connection.detach()

    return member.call(dial, True)


def is_open(member, held):
    return member.errno(lambda: os.write(held, b"?") and os.read(held, 1) or os.close(-1)) == 0


@pytest.mark.usefixtures("servers")
def test_a_proxy_that_dies_beside_an_older_one_is_replaced(daemon):
    cgroup = new_cgroup()
    daemon.attach("p", [cgroup], network={"allow": [f"echo.test:{ECHO}"]})
    with CgroupMember(daemon, "p", cgroup) as member:
        for restarts, fault in enumerate([signal.SIGKILL, signal.SIGSTOP], start=1):
            held = hold_connection(member)
            assert cordon("reload").returncode == 0 and is_open(member, held)
            _, current = proxies()
            os.kill(current, fault)
            wait_for(lambda: status()["attached"][0]["proxy_restarts"] == restarts, "a new proxy")
            member.call(lambda: calls.echo("echo.test", ECHO))
            assert not is_alive(current) and problems() == []
        assert metrics()['cordon_proxy_restarts_total{sandbox="p",policy="p"}'] == 2


@pytest.mark.usefixtures("servers")
def test_a_reload_whose_proxy_cannot_start_changes_nothing(daemon, work):
    """No process can enter a cgroup that has enabled a controller for its children."""
    make_tree(work, "secret")
    cgroup = new_cgroup()
    daemon.attach("p", [cgroup], files={"deny": [work / "secret", "~/.netrc"]},
                  network={"allow": [f"echo.test:{ECHO}"]})
    (proxy,) = proxies()
    own = calls.read(f"/proc/{proxy}/cgroup").strip().removeprefix("0::")
    with CgroupMember(daemon, "p", cgroup, cwd=work) as member:
        enter(f"{own}/aside", proxy)
        sh(f"for each in / {own}; do echo +memory >{CGROUPS}$each/cgroup.subtree_control; done")
        try:
            daemon.write("p", [cgroup], network={"allow": [f"web.test:{ECHO}"]})
            result = cordon("reload")
            assert result.returncode == 1 and "cannot restart the proxy" in result.stderr
            member.refuses(lambda: calls.read("secret"), ENOENT, op="read")
            member.call(lambda: calls.echo("echo.test", ECHO))
            assert proxies() == [proxy] and problems() == ["policy"]
            os.kill(proxy, signal.SIGKILL)
            wait_for(lambda: metrics()['cordon_problems{kind="proxy"}'] == 1, "the problem")
            # Nor does that proxy hold up what the daemon applies unasked.
            netrc = make_tree(work / "home", ".netrc") / ".netrc"
            member.allows(lambda: calls.read(netrc))
            with host_file("/etc/passwd", f"{calls.read('/etc/passwd')}new:x:1000:1000::{netrc.parent}:/bin/sh\n"):
                wait_for(lambda: member.errno(lambda: calls.read(netrc)) == ENOENT, "the new home to be covered")
        finally:
            sh(f"echo -memory >{CGROUPS}{own}/cgroup.subtree_control")
        assert cordon("reload").returncode == 0 and problems() == []
        member.allows(lambda: (calls.read("secret"), calls.echo("web.test", ECHO)))


@pytest.mark.usefixtures("servers")
def test_old_proxies_are_bounded(daemon):
    cgroup, held = new_cgroup(), []
    daemon.attach("p", [cgroup], network={"allow": [f"echo.test:{ECHO}"]})
    with CgroupMember(daemon, "p", cgroup) as member:
        for _ in range(10):
            held.append(hold_connection(member))
            assert cordon("reload").returncode == 0
        assert len(proxies()) == 9 and [is_open(member, each) for each in held] == [False] * 2 + [True] * 8
        for each in held:
            member.call(lambda: os.close(each), True)
        wait_for(lambda: len(proxies()) == 1, "the old proxies to be reaped")


@pytest.mark.usefixtures("servers")
def test_the_proxy_of_a_slice_within_a_slice(daemon):
    """Each proxy of the inner policy but the first starts under the outer one."""
    outer = new_cgroup()
    daemon.write("outer", [outer], network={"allow": [f"echo.test:{ECHO}"], "listen": "none"})
    daemon.attach("inner", [f"{outer}/inner"], network={"allow": [f"*.test:{ECHO}"]})
    with CgroupMember(daemon, "inner", f"{outer}/inner") as member:
        def check_names():
            member.allows(lambda: calls.echo("echo.test", ECHO))
            assert member.errno(lambda: calls.echo("web.test", ECHO)) and problems() == []

        result = cordon("reload")
        assert result.returncode == 0, result.stderr
        check_names()
        daemon.kill()
        assert daemon.start()
        check_names()
        member.control(lambda: calls.echo("web.test", ECHO))


def test_a_reload_that_would_lock_root_out(daemon):
    def reload_from(cgroup, *options):
        os.makedirs(f"{CGROUPS}{cgroup}", exist_ok=True)
        script = f'echo 0 >{CGROUPS}{cgroup}/cgroup.procs; exec "$@"'
        return execute("sh", "-c", script, "-", CORDON, "reload", *options)

    session = "/user.slice/user-1000.slice/session-1.scope"
    daemon.write("guard", ["user.slice"], files={"deny": ["/srv"]})
    for cgroup, options, who in [(session, [], "this command"), (session, ["--check"], "this command"),
                                 ("", [], "root's logins")]:
        result = reload_from(cgroup, *options)
        assert result.returncode == 1 and f"user.slice holds {who}" in result.stderr
        assert "warning: with no 'default' this is a deny policy" in result.stderr
    assert status()["attached"] == []
    assert reload_from(session, "--force").returncode == 0 and status()["attached"][0]["default"] == "deny"

    # It is loaded at boot too, and the way back leads through any root process outside.
    daemon.kill()
    assert daemon.start() and cordon("reload").returncode == 0
    daemon.attach("guard", ["user.slice"], default="allow", files={"deny": ["/srv"]})
    assert reload_from(session).returncode == 0


def test_a_reload_that_would_break_logins(daemon):
    for target in "ssh.service", "/system.slice/sshd.service", "getty@tty1.service", "system-getty.slice":
        daemon.write("p", [target], default="deny")
        result = cordon("reload")
        assert result.returncode == 1 and f"{target} holds a service that logins need" in result.stderr
    assert status()["attached"] == []
    assert cordon("reload", "--force").returncode == 0 and cordon("reload").returncode == 0
    daemon.attach("p", ["ssh.service"], default="allow")


def test_targets_that_bind_nothing(daemon):
    present = new_cgroup()
    os.mkdir(f"{CGROUPS}{present}")
    daemon.write("g", ["users.slice", "!user-1001.slice", "absent.service", "/absent", present, "user-1001.slice"],
                 default="allow")
    result = cordon("reload")
    assert result.returncode == 0 and [line.partition("warning: ")[2] for line in result.stderr.splitlines()] == [
        "a leading ! is read as part of the name, so this binds nothing; a guard takes attach.exempt_users",
        "users.slice is not in systemd's user.slice, and may bind nothing; check the spelling",
        "absent.service binds nothing yet, as there is no such cgroup or unit file",
        "/absent binds nothing yet, as there is no such cgroup"]


def test_check_says_what_would_change(daemon, work):
    make_tree(work, "old", "new")
    cgroup, idle = new_cgroup(), new_cgroup()
    for name in "gone", "same":
        daemon.write(name, [idle], default="allow")
    daemon.attach("p", [cgroup], files={"deny": [work / "old"]})
    with CgroupMember(daemon, "p", f"{cgroup}/a", cwd=work) as member, CgroupMember(daemon, "p", cgroup, "root"):
        (daemon.directory / "gone.yaml").unlink()
        daemon.write("new", [cgroup], default="allow", mode="audit")
        daemon.write("p", [cgroup], files={"deny": [work / "new"]})
        before = proxies()
        result = cordon("reload", "--check")
        assert (result.returncode, result.stdout) == (0, f"""\
new (guard, audit mode): added
  + attach.cgroups: {cgroup}
  + default: allow
  + files.readonly: /run/cordon
  + mode: audit
  binds 1 running process
    of dev
    in {cgroup}/a
p (deny policy): changed
  - files.deny: {work}/old
  + files.deny: {work}/new
  binds 2 running processes
    of root, dev
    in {cgroup}, {cgroup}/a
same (guard): unchanged
  binds no running process
gone: removed
""")
        member.refuses(lambda: calls.read("old"), ENOENT, op="read")
        member.allows(lambda: calls.read("new"))
        assert [policy["id"] for policy in status()["attached"]] == ["gone", "p", "same"] and proxies() == before

        assert cordon("reload").returncode == 0
        detail = [event["detail"] for event in daemon.events() if event["op"] == "reload"][1]
        assert detail.endswith(f"; changed p: - files.deny: {work}/old, + files.deny: {work}/new; removed gone")

        (daemon.directory / "p.yaml").unlink()
        result = cordon("reload", "--check")
        assert result.returncode == 1 and "p: removed" in result.stdout and "would lose a policy" in result.stderr
        assert problems() == [] and "takes root" in cordon("reload", "--check", **as_user("dev")).stderr


@contextlib.contextmanager
def blocked_reload(daemon, work):
    """A new policy includes a FIFO, so the reload lasts until the test writes to that."""
    os.mkfifo(work / "slow.yaml")
    daemon.write("g", [new_cgroup()], default="allow", include=[work / "slow.yaml"])
    with subprocess.Popen([CORDON, "reload"]) as reloading:
        with open(work / "slow.yaml", "w") as slow:
            yield
            assert reloading.poll() is None and "g" not in [each["id"] for each in status()["attached"]]
            slow.write("version: 1\n")
    assert reloading.returncode == 0 and "g" in [each["id"] for each in status()["attached"]]


@pytest.mark.usefixtures("servers")
def test_a_slow_reload_holds_up_no_run_and_no_proxy(daemon, work):
    make_tree(work, "secret")
    cgroup = new_cgroup()
    daemon.attach("p", [cgroup], files={"deny": [work / "secret"]}, network={"allow": [f"echo.test:{ECHO}"]})
    (proxy,) = proxies()
    with CgroupMember(daemon, "p", cgroup, cwd=work) as member:
        def check_rules():
            member.allows(lambda: calls.echo("echo.test", ECHO))
            member.refuses(lambda: calls.read("secret"), ENOENT, op="read", rule=f"{daemon.directory}/p.yaml:10")

        with blocked_reload(daemon, work):
            assert run("echo ran", cwd=work, caller="dev").stdout == "ran\n"
            os.kill(proxy, signal.SIGKILL)
            wait_for(lambda: status()["attached"][0]["proxy_restarts"] == 1, "a new proxy")
            check_rules()
        check_rules()


@pytest.mark.slow
def test_status_tells_of_a_reload_that_is_stuck(daemon, work):
    with blocked_reload(daemon, work):
        wait_for(lambda: problems() == ["policy"], "the problem", seconds=200)
        assert "has not been applied for" in cordon("status").stdout
    wait_for(lambda: problems() == [], "the problem to go")
