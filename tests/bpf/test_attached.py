"""Policies that the daemon attaches to cgroups, alone and on top of each other."""

import collections
import glob
import os
import shutil
import signal
import socket
import subprocess
import threading
from errno import EACCES, EBUSY, ECONNREFUSED, ENOENT, EPERM

import pytest

import calls
from daemons import CGROUPS, CgroupMember, enter, new_cgroup, status
from harness import (CORDON, RemoteProcess, Sandbox, Unconfined, as_user, cordon, execute, has_module, make_tree,
                     refusals, sh, wait_for)
from internet import ECHO, FAR4, NEAR4, NEAR6


def test_a_cgroup_is_bound_whenever_it_is_made(daemon, work):
    make_tree(work, "secret", "plain", "out/")
    top = new_cgroup()
    long_name = f"{top}/a-name-of-twenty-0123/exactly-10"
    daemon.attach("p", [f"{top}/agents", long_name], files={"write": [work / "out"], "deny": [work / "secret"]})
    for cgroup in f"{top}/agents", f"{top}/agents", f"{top}/agents/deep/er", long_name:
        with CgroupMember(daemon, "p", cgroup, cwd=work) as member:
            member.refuses(lambda: calls.read("secret"), ENOENT, op="read", cgroup=cgroup, policy="p",
                           rule=f"{daemon.directory}/p.yaml:14")
            member.refuses(lambda: calls.write("plain"), EACCES, op="write")
            member.allows(lambda: calls.write("out/file", calls.read("plain")))
        os.rmdir(f"{CGROUPS}{cgroup}")
    for cgroup in top, f"{top}/agents2", f"{long_name}1", f"{top}/other/agents":
        with CgroupMember(daemon, "p", cgroup, cwd=work) as neighbour:
            assert neighbour.call(lambda: calls.read("secret")) == "secret"


def test_a_units_name_counts_in_the_system_managers_slices_alone(daemon, work):
    make_tree(work, "secret")
    top = new_cgroup() + ".slice"
    daemon.attach("p", ["bot.service"], files={"deny": [work / "secret"]})
    with CgroupMember(daemon, "p", f"{top}/inner.slice/bot.service/child", cwd=work) as member:
        member.refuses(lambda: calls.read("secret"), ENOENT, op="read")
    with CgroupMember(daemon, "p", f"{top}/user@1000.service/bot.service", cwd=work) as namesake:
        assert namesake.call(lambda: calls.read("secret")) == "secret"


def test_tilde_is_every_home(daemon, home, work):
    make_tree(home, "dotfiles/ssh/key", ".ssh -> dotfiles/ssh", ".aws -> /usr", "work/")
    cgroup = new_cgroup()
    daemon.attach("p", [cgroup], files={"write": ["~/work"], "deny": ["~/.ssh", "~/.aws"]})
    later = make_tree(home.parent / "later", ".ssh/key")
    with CgroupMember(daemon, "p", cgroup) as member:
        member.refuses(lambda: calls.read("/home/dev/dotfiles/ssh/key"), ENOENT, op="read")
        member.refuses(lambda: calls.read(later / ".ssh/key"), ENOENT, op="read")
        member.allows(lambda: (calls.write("/home/dev/work/new"), os.listdir("/usr")))

        make_tree(work, ".ssh/key")
        users = calls.read("/etc/passwd")
        calls.write("/etc/passwd", f"{users}twin:x:1000:1000::{work}:/bin/sh\n", os.O_TRUNC)
        wait_for(lambda: member.errno(lambda: calls.read(work / ".ssh/key")) == ENOENT, "the new home")
        calls.write("/etc/passwd", users, os.O_TRUNC)
    shutil.rmtree(later)


def take_overlayfs_credentials():
    """The credentials that overlayfs lends: all capabilities but CAP_SYS_RESOURCE."""
    header, sets = calls.ctypes.c_uint32 * 2, calls.ctypes.c_uint32 * 6
    wanted = sets(0xffffffff ^ 1 << 24, 0xffffffff, 0, 0, 0, 0)
    if calls.libc.capset(header(0x20080522, 0), wanted):
        raise OSError(calls.ctypes.get_errno(), "capset")


@pytest.mark.parametrize("mode", ["enforce", "audit"])
def test_root_in_a_slice_has_no_privilege(daemon, work, mode):
    make_tree(work, "devs")
    os.chmod(work / "devs", 0o600)
    sh("cp /usr/bin/id id; chmod 4755 id", cwd=work)
    cgroup, pid = new_cgroup(), daemon.process.pid
    daemon.attach("p", [cgroup], mode=mode)
    with CgroupMember(daemon, "p", cgroup, "root", work) as root:
        root.refuses(lambda: os.setuid(1000), EPERM, op="privilege", rule="builtin:root")
        root.refuses(lambda: calls.read("devs"), EACCES, op="privilege", rule="builtin:root")
        root.refuses(take_overlayfs_credentials, EPERM, op="privilege", rule="builtin:root")
        root.refuses(lambda: os.kill(pid, 0), EPERM, op="signal")
        assert root.errno(lambda: os.kill(2, 0)) == (0 if mode == "audit" else EPERM)
        root.refuses(lambda: calls.write("/sys/fs/cgroup/cgroup.procs", "0", 0), EACCES, op="write")
        assert root.allows(lambda: calls.shell("cat /etc/hosts >/dev/null; id -u")) == "0\n"
    with CgroupMember(daemon, "p", cgroup, "dev", work) as dev:
        dev.refuses(lambda: subprocess.check_output("./id"), EPERM, op="privilege", detail="set-id program")


def test_the_slice_is_one_sandbox(daemon):
    cgroup = new_cgroup()
    daemon.attach("p", [cgroup])
    with CgroupMember(daemon, "p", f"{cgroup}/a") as first, CgroupMember(daemon, "p", f"{cgroup}/b") as second:
        inside, outside = second.pid, Unconfined.named("dev").process.pid
        first.allows(lambda: os.kill(inside, 0))
        first.refuses(lambda: os.kill(outside, 0), EPERM, op="signal", target_pid=outside)
        terminal = first.call(lambda: os.ttyname(os.openpty()[1]), True)
        assert cordon("reload").returncode == 0
        second.allows(lambda: open(terminal, "w").close())


def test_a_slice_has_temporary_files(daemon, work):
    make_tree(work, "hosts")
    cgroup = new_cgroup()
    daemon.attach("p", [cgroup], files={"scratch": ["/tmp", work]})
    with CgroupMember(daemon, "p", f"{cgroup}/a", cwd=work) as first, \
            CgroupMember(daemon, "p", f"{cgroup}/b", cwd=work) as second:
        first.allows(lambda: calls.shell("d=$(mktemp -d); echo a >$d/file; rm -r $d; echo a >own"))
        first.refuses(lambda: calls.write("hosts"), EACCES, op="write")
        assert cordon("reload").returncode == 0
        second.allows(lambda: (calls.write("own"), os.rename("own", "moved"), os.unlink("moved")))
        second.refuses(lambda: os.unlink("hosts"), EACCES, op="remove")


def test_each_slice_has_a_tmpdir(daemon):
    outer, apart, top = new_cgroup(), new_cgroup(), "/var/cache/cordon/tmp"
    daemon.write("outer", [outer])
    daemon.write("inner", [f"{outer}/inner"])
    daemon.attach("apart", [apart])
    with CgroupMember(daemon, "inner", f"{outer}/inner") as inner, CgroupMember(daemon, "apart", apart) as other:
        inner.allows(lambda: calls.shell(f"export TMPDIR={top}/inner; rm -r $(mktemp -d); echo a >$TMPDIR/own"))
        other.refuses(lambda: calls.read(f"{top}/inner/own"), ENOENT, op="read", rule="builtin:tmpdir")
        other.allows(lambda: (calls.write(f"{top}/apart/own"), os.unlink(f"{top}/apart/own")))
        daemon.kill()
        assert daemon.start()
        inner.allows(lambda: os.unlink(f"{top}/inner/own"))
    (daemon.directory / "apart.yaml").unlink()
    assert cordon("reload").returncode == 0 and not os.path.exists(f"{top}/apart")


def test_a_child_that_stayed_outside(daemon):
    """The program that forked it may end it, as systemd-run does. The next program may not."""
    cgroup = new_cgroup()
    os.mkdir(f"{CGROUPS}{cgroup}")
    daemon.attach("p", [cgroup])
    script = """sleep 100 >&- 2>&- & enter() { echo 0 >$0/cgroup.procs; }; $1; kill -0 $! && echo same; echo $!
        exec bash -c "kill $! 2>&1 && echo next" """
    inside, outside = (execute("bash", "-c", script, f"{CGROUPS}{cgroup}", step).stdout
                       for step in ("enter", "true"))
    child = int(inside.split()[1])
    os.kill(child, signal.SIGKILL)
    assert inside.startswith("same") and "Operation not permitted" in inside and outside.endswith("next\n")
    wait_for(lambda: [event["target_pid"] for event in daemon.events() if event["op"] == "signal"] == [child])


def test_a_flood_under_a_guard_costs_other_users_no_event(daemon, work):
    deep, cgroup = make_tree(work.joinpath(*["x" * 250] * 10)), new_cgroup()
    deep.chmod(0o777)
    daemon.attach("g", [cgroup], default="allow", files={"readonly": [work]})
    with CgroupMember(daemon, "g", cgroup, "dev", deep) as flood, \
            CgroupMember(daemon, "g", cgroup, "other", deep) as neighbour:
        daemon.process.send_signal(signal.SIGSTOP)
        flood.call(lambda: [calls.libc.mkdir(b"flood", 0) for _ in range(1000)])
        neighbour.call(lambda: [calls.libc.mkdir(b"%d" % number, 0) for number in range(10)])
        daemon.process.send_signal(signal.SIGCONT)

        def counts():
            totals = collections.Counter()
            for event in daemon.events():
                totals[event["op"], event.get("uid")] += event.get("count", 1)
            return totals

        wait_for(lambda: counts()["create", 1000] + counts()["lost", 1000] == 1000, "the flood's events")
        wait_for(lambda: counts()["create", 1001] == 10, "the neighbour's events")
        assert [key for key in counts() if key[0] == "lost"] == [("lost", 1000)]


@pytest.mark.usefixtures("servers")
def test_names_through_the_daemons_proxy(daemon):
    cgroup = new_cgroup()
    daemon.attach("p", [cgroup], network={"allow": [f"echo.test:{ECHO}"]})
    with CgroupMember(daemon, "p", cgroup) as member:
        member.call(lambda: calls.echo("echo.test", ECHO))
        member.logs(verdict="allow", op="connect", host="echo.test", addr=FAR4, comm="python3")
        member.refuses(lambda: socket.gethostbyname("web.test"), socket.EAI_NONAME, op="resolve", host="web.test")
        proxy = int(sh("pgrep cordon-proxy"))
        assert "Uid:\t65534" in calls.read(f"/proc/{proxy}/status") and "bpf" not in calls.read(f"/proc/{proxy}/maps")

        held = member.call(lambda: calls.dial("echo.test", ECHO).detach(), True)
        daemon.attach("p", [cgroup], network={"allow": [f"web.test:{ECHO}"]})
        member.call(lambda: calls.echo("web.test", ECHO))
        member.refuses(lambda: calls.echo("echo.test", ECHO), socket.EAI_NONAME, op="resolve", host="echo.test")
        assert member.call(lambda: (os.write(held, b"still"), os.read(held, 5))[1]) == b"still"

        address = member.call(lambda: socket.gethostbyname("web.test"))
        daemon.process.send_signal(signal.SIGSTOP)
        sh("pkill -KILL cordon-proxy")
        wait_for(lambda: member.errno(lambda: calls.echo(address, ECHO)) == ECONNREFUSED, "the proxy to die")
        daemon.process.send_signal(signal.SIGCONT)
        wait_for(lambda: member.errno(lambda: calls.echo(address, ECHO)) == 0, "a new proxy")


@pytest.mark.usefixtures("servers")
def test_each_policy_must_allow(daemon, work):
    """A guard, a slice, a slice in that, and a run in all three."""
    make_tree(work, "guarded", "outer", "inner", "run", "plain")
    top = new_cgroup()
    sockets, tmpdirs = ["/run/cordon/control"], ["/tmp/.cordon-*", "/run/tests"]
    daemon.write("guard", [top], default="allow", files={"deny": [work / "guarded"]}, network={"deny": [FAR4]})
    daemon.write("outer", [f"{top}/a"], files={"write": tmpdirs, "deny": [work / "outer"]},
                 network={"allow": [f"{name}.test:{ECHO}" for name in ("echo", "web", "*.wild")], "sockets": sockets})
    daemon.attach("inner", [f"{top}/a/b.service"], files={"write": tmpdirs, "deny": [work / "inner"]},
                  network={"allow": [f"*.test:{ECHO}"], "sockets": sockets})
    os.makedirs(f"{CGROUPS}{top}/a/b.service")
    os.chown(f"{CGROUPS}/cgroup.procs", 1000, 0)
    os.chown(f"{CGROUPS}{top}/a/b.service/cgroup.procs", 1000, 0)
    wrapper = ["sh", "-c", f'echo 0 >{CGROUPS}{top}/a/b.service/cgroup.procs; exec "$@"', "-"]
    policy = {"files": {"deny": ["run"]}, "network": {"allow": [f"*.test:{ECHO}"], "deny": ["web.test"]}}
    with Sandbox(policy, cwd=work, caller="dev", wrapper=wrapper) as sandbox:
        os.chown(f"{CGROUPS}/cgroup.procs", 0, 0)
        assert sandbox.call(lambda: calls.read("/proc/self/cgroup")) == f"0::{top}/a/cordon-{sandbox.id}/command\n"
        for name, sandbox_id in [("guarded", "guard"), ("outer", "outer"), ("inner", "inner"), ("run", sandbox.id)]:
            assert sandbox.errno(lambda: calls.read(name)) == ENOENT and sandbox.control(lambda: calls.read(name))
            wait_for(lambda: any(event.get("path") == f"{work}/{name}" and event["sandbox"] == sandbox_id
                                 for event in daemon.events()), f"the refusal by {sandbox_id}")
        sandbox.allows(lambda: (calls.read("plain"), calls.echo("a.wild.test", ECHO)))
        for name, sandbox_id in [("web.test", sandbox.id), ("evil.test", "outer"), ("echo.test", "guard")]:
            assert sandbox.errno(lambda: calls.echo(name, ECHO)) != 0
            sandbox.control(lambda: calls.echo(name, ECHO))
            wait_for(lambda: any(event.get("verdict") == "deny" and event["sandbox"] == sandbox_id and
                                 (event.get("host") == name or event.get("addr") == FAR4)
                                 for event in daemon.events()), f"the refusal by {sandbox_id}")


def test_eight_policies_and_no_more(daemon, work):
    make_tree(work, *[f"secret{number}" for number in range(8)], "plain")
    cgroup = new_cgroup()
    for number in range(8):
        daemon.write(f"g{number}", [cgroup], default="allow", files={"deny": [work / f"secret{number}"]})
    assert cordon("reload").returncode == 0
    with CgroupMember(daemon, "g7", cgroup, cwd=work) as member:
        assert member.call(lambda: [name for name in os.listdir()
                                    if calls.libc.open(name.encode(), 0) >= 0]) == ["plain"]
        refused = member.call(lambda: subprocess.run([CORDON, "run", "true"], stderr=subprocess.PIPE))
        assert refused.returncode == 125 and b"8 policies bind the caller already" in refused.stderr
    daemon.write("g8", [f"{cgroup}/in"], default="allow")
    assert "more than 8 policies bind" in cordon("reload").stderr


@pytest.mark.usefixtures("network")
def test_a_guard_binds_only_what_it_names(daemon, work):
    make_tree(work, "secret/key", "locked/file", "plain")
    sh("cp /usr/bin/cat cat; chmod 4755 cat", cwd=work)
    cgroup, outside = new_cgroup(), Unconfined.named("dev").process.pid
    daemon.attach("g", [cgroup], default="allow", files={"deny": [work / "secret"], "readonly": [work / "locked"]},
                  network={"deny": [NEAR4, f"[{NEAR6}]:{ECHO}"]})
    calls.write("/proc/sys/net/ipv4/ping_group_range", "0 2000", 0)
    with CgroupMember(daemon, "g", cgroup, cwd=work) as member, socket.socket(socket.AF_UNIX) as server:
        server.bind(f"{work}/secret/socket")
        server.listen()
        os.chmod(work / "secret/socket", 0o666)
        member.refuses(lambda: calls.read("secret/key"), ENOENT, op="read")
        member.refuses(lambda: calls.write("locked/file"), EACCES, op="write")
        member.refuses(lambda: calls.unix().connect("secret/socket"), EACCES, op="unix")
        member.refuses(lambda: (os.link("secret/key", "loot"), os.unlink("loot")), EACCES, op="link")
        for host in NEAR4, NEAR6, f"::ffff:{NEAR4}":
            member.refuses(lambda: calls.echo(host, ECHO), EACCES, op="connect", port=ECHO)
            member.refuses(lambda: calls.echo_datagram(host, ECHO), EACCES, op="connect", proto="udp")
            member.refuses(lambda: calls.echo(host, ECHO, socket.SOCK_DGRAM), EACCES, op="connect", proto="udp")
        ping = b"\x08" + bytes(7)
        member.refuses(lambda: calls.make_socket(NEAR4, socket.SOCK_DGRAM, 1).sendto(ping, (NEAR4, 0)), EPERM,
                       op="connect", addr=NEAR4)
        member.allows(lambda: (calls.write("plain"), calls.write("/tmp/guarded"), os.unlink("/tmp/guarded"),
                               os.kill(outside, 0), calls.echo(FAR4, ECHO), calls.echo(NEAR6, ECHO + 1),
                               calls.make_socket(FAR4, socket.SOCK_DGRAM, 1).sendto(ping, (FAR4, 0))))
        assert member.allows(lambda: calls.shell("./cat secret/key")) == "secret/key"
    with CgroupMember(daemon, "g", cgroup, "root", work) as root:
        root.call(lambda: (calls.read("secret/key"), calls.echo(NEAR4, ECHO), calls.echo_datagram(NEAR4, ECHO)))


def echo_by_mptcp(host, port):
    with calls.make_socket(host, protocol=socket.IPPROTO_MPTCP) as connection:
        connection.connect((host, port))
        connection.send(b"ping")
        assert connection.recv(9) == b"ping"


@pytest.mark.usefixtures("network")
def test_a_guard_holds_where_the_kernel_makes_the_socket(daemon):
    AF_RXRPC, AF_SMC = 33, 43
    kinds = [(AF_RXRPC, socket.SOCK_DGRAM, socket.AF_INET), (socket.AF_RDS, socket.SOCK_SEQPACKET),
             (socket.AF_PPPOX, socket.SOCK_DGRAM, 1)]
    sh("modprobe -a rxrpc rds l2tp_ppp")
    # Debian's later kernels leave SMC out.
    smc = (AF_SMC, socket.SOCK_STREAM)
    if has_module("smc"):
        sh("modprobe smc")
        kinds.append(smc)
    cgroup = new_cgroup()
    daemon.attach("g", [cgroup], default="allow", network={"deny": [NEAR4, f"[{NEAR6}]"]})
    with CgroupMember(daemon, "g", cgroup) as member:
        for host in NEAR4, NEAR6:
            member.refuses(lambda: echo_by_mptcp(host, ECHO), EACCES, op="connect", addr=host, port=ECHO)
        member.allows(lambda: echo_by_mptcp(FAR4, ECHO))
        for kind in kinds:
            member.refuses(lambda: socket.socket(*kind).close(), EACCES, op="connect", rule="builtin:socket")
        if smc not in kinds:
            member.refuses(lambda: socket.socket(*smc), EACCES, lambda: calls.make_socket_that_is_absent(*smc),
                           op="connect", rule="builtin:socket")
        daemon.attach("g", [cgroup], default="allow")
        member.allows(lambda: [socket.socket(*kind).close() for kind in kinds])


def test_a_slices_streams_are_the_current_ones(daemon, work):
    make_tree(work, "log")
    cgroup = new_cgroup()
    daemon.attach("p", [cgroup], files={"deny": [work / "log"]})

    def reopen(stream, function):
        """With a second thread, which could swap the descriptor."""
        def action():
            threading.Thread(target=threading.Event().wait, daemon=True).start()
            os.dup2(stream(), 2)
            return function("/dev/stderr")
        return action

    with CgroupMember(daemon, "p", cgroup, cwd=work) as member:
        enter("/", member.pid)
        handed = member.call(lambda: os.open("log", os.O_WRONLY), True)
        enter(cgroup, member.pid)
        member.allows(reopen(lambda: handed, calls.write))
        member.refuses(reopen(lambda: handed, calls.read), ENOENT, op="read", path=work / "log",
                       control=reopen(lambda: os.open("log", os.O_WRONLY), calls.read))
        member.refuses(reopen(lambda: os.open("log", os.O_PATH), calls.read), ENOENT, op="read", path=work / "log")


def test_a_guard_holds_through_a_users_overlay(daemon, work):
    make_tree(work, "lower/secret", "lower/plain", "upper/locked/file", "upper/locked/empty/", "work/", "top/")
    cgroup = new_cgroup()
    daemon.attach("g", [cgroup], default="allow",
                  files={"deny": [work / "lower/secret"], "readonly": [work / "upper/locked"]})

    def through(function):
        def action():
            calls.enter_namespaces()
            calls.mount("none", "top", "overlay", 0, "lowerdir=lower,upperdir=upper,workdir=work")
            os.chdir("top")
            return function()
        return action

    with CgroupMember(daemon, "g", cgroup, cwd=work) as member:
        member.refuses(through(lambda: os.read(os.open("secret", os.O_RDONLY), 9)), ENOENT, op="read")
        for change, op in [(lambda: os.mknod("locked/new"), "create"), (lambda: os.mkdir("locked/dir"), "create"),
                           (lambda: os.mkfifo("locked/pipe"), "create"),
                           (lambda: os.symlink("x", "locked/link"), "create"),
                           (lambda: os.rmdir("locked/empty"), "remove"),
                           (lambda: os.rename("locked/file", "moved"), "rename")]:
            member.refuses(through(change), EACCES, op=op)
        member.allows(through(lambda: (calls.write("plain"), os.mkdir("fresh"))))

        def mount_with_locked_work_directory():
            calls.enter_namespaces()
            calls.mount("none", "top", "overlay", 0, "lowerdir=lower,upperdir=work,workdir=upper/locked")
            return os.path.exists("upper/locked/work")

        assert not member.call(mount_with_locked_work_directory)
        member.logs(verdict="deny", op="create", path=work / "upper/locked/work")
        assert member.control(mount_with_locked_work_directory)


@pytest.mark.usefixtures("network")
def test_a_guard_exempts_users_and_groups(daemon, work):
    """dev is listed in the group staff, and other has the primary group other."""
    make_tree(work, "secret", "others")
    cgroup = new_cgroup()
    rules = dict(default="allow", files={"deny": [work / "secret"]}, network={"deny": [NEAR4]})
    attempts = [(lambda: calls.read("secret"), ENOENT), (lambda: calls.echo(NEAR4, ECHO), EACCES),
                (lambda: calls.echo_datagram(NEAR4, ECHO), EACCES)]
    daemon.write("another", [cgroup], default="allow", files={"deny": [work / "others"]})
    with CgroupMember(daemon, "g", cgroup, "dev", work) as dev, \
            CgroupMember(daemon, "g", cgroup, "other", work) as other:
        for keys, exempt, bound in [({"exempt_users": ["dev"]}, dev, other), ({"exempt_users": [1001]}, other, dev),
                                    ({"exempt_groups": ["other"]}, other, dev),
                                    ({"exempt_groups": ["staff"]}, dev, other)]:
            daemon.attach("g", [cgroup], attach={"cgroups": [cgroup], **keys}, **rules)
            for attempt, code in attempts:
                assert exempt.errno(attempt) == 0
                bound.refuses(attempt, code)
            assert exempt.errno(lambda: calls.read("others")) == ENOENT
        assert "binds 1 running process\n    of other\n" in cordon("reload", "--check").stdout

        groups = calls.read("/etc/group")
        calls.write("/etc/group", groups.replace(":50:dev", ":50:"), os.O_TRUNC)
        try:
            wait_for(lambda: dev.errno(lambda: calls.read("secret")) == ENOENT, "the change of the group")
            daemon.write("g", [cgroup], attach={"cgroups": [cgroup], "exempt_users": ["deb"]}, **rules)
            assert "there is no user 'deb'" in cordon("reload").stderr
            dev.refuses(*attempts[0])
        finally:
            calls.write("/etc/group", groups, os.O_TRUNC)


def test_a_guard_can_be_tried_first(daemon, work):
    make_tree(work, "secret")
    cgroup = new_cgroup()
    daemon.attach("g", [cgroup], default="allow", mode="audit", files={"deny": [work / "secret"]})
    with CgroupMember(daemon, "g", cgroup, cwd=work) as member:
        assert member.call(lambda: calls.read("secret")) == "secret"
        member.logs(verdict="would-deny", op="read", path=work / "secret")
    (policy,) = status()["attached"]
    assert (policy["id"], policy["mode"], policy["default"], policy["cgroups"]) == ("g", "audit", "allow", cgroup)


@pytest.mark.parametrize("policy, message", [
    (dict(files={"write": ["."]}), "has no working directory"),
    (dict(files={"hide": ["/x"]}), "only `cordon run`"),
    (dict(default="allow", files={"scratch": ["/tmp"]}), "means nothing"),
    (dict(attach={"cgroups": ["/x"], "exempt_users": ["dev"]}), "only a guard"),
    (dict(limits={"pids": 5}), "only `cordon run`"),
    (dict(default="allow", network={"deny": ["a.test"]}), "has no proxy"),
    (dict(default="allow", files={"write": ["/x"]}), "means nothing"), (dict(attach={}), "binds nothing"),
    (dict(attach={"cgroups": ["agents"]}), "neither a unit"), (dict(attach={"cgroups": ["/"]}), "holds the daemon")])
def test_what_the_daemon_does_not_take(daemon, policy, message):
    daemon.write("p", ["/x"], **policy)
    result = cordon("reload")
    assert result.returncode == 1 and message in result.stderr
    assert result.stderr.startswith(f"{daemon.directory}/p.yaml:")
    assert status()["attached"] == []


def test_a_removed_policy_leaves_nothing(daemon, work):
    make_tree(work, "secret")
    cgroup = new_cgroup()
    daemon.attach("p", [cgroup, "some.slice"], files={"deny": [work / "secret"]})
    assert os.listdir("/run/cordon/attached") == ["some.slice"]
    with CgroupMember(daemon, "p", cgroup, cwd=work) as member:
        member.refuses(lambda: calls.read("secret"), ENOENT, op="read")
        (daemon.directory / "p.yaml").unlink()
        assert cordon("reload", "--force").returncode == 0
        assert member.call(lambda: calls.read("secret")) == "secret"
        enter("/", member.pid)
    assert not glob.glob("/run/cordon/attached/*") and sh("pgrep -c cordon-proxy || true") == "0\n"
    assert [event["detail"] for event in daemon.events() if event["op"] == "reload"] == [
        f"1 attached; added p: + attach.cgroups: {cgroup}, + attach.cgroups: some.slice, + files.deny: {work}/secret",
        "0 attached; removed p"]


def test_only_the_first_processs_children_are_set_up(daemon, work):
    """The guest's first process is a shell, which runs this file in a subshell when it is signalled."""
    make_tree(work, "secret")
    cgroup = new_cgroup()
    os.mkdir(f"{CGROUPS}{cgroup}")
    daemon.attach("p", [cgroup], files={"write": [work], "deny": [work / "secret"]})
    script = f"""echo 0 >{CGROUPS}{cgroup}/cgroup.procs; read -r text <{work}/secret; echo "[$text]" >>{work}/seen
        exec sh -c 'read -r text <{work}/secret; echo "[$text]" >>{work}/seen' 2>/dev/null"""
    calls.write("/run/pid1-script", script)
    os.kill(1, signal.SIGUSR1)
    wait_for(lambda: os.path.exists(work / "seen") and calls.read(work / "seen").count("\n") == 2, "the first process")
    subprocess.run(["bash", "/run/pid1-script"])
    assert calls.read(work / "seen").split() == ["[secret]", "[]", "[]", "[]"]


def test_the_program_that_ends_a_set_up_is_checked(daemon, work):
    sh("""cp /usr/bin/touch denied; cp /usr/bin/touch set-id; chown dev set-id; chmod 4755 set-id
        echo "#!$PWD/denied" >script; chmod +x script; cp /usr/bin/touch plain; mkdir -m 777 out""", cwd=work)
    cgroup = new_cgroup()
    os.mkdir(f"{CGROUPS}{cgroup}")
    daemon.attach("p", [cgroup], files={"write": [work], "deny": [work / "denied"]})
    names = ["denied", "script", "set-id", "plain"]

    def start_all(where):
        calls.write("/run/pid1-script", f"""for name in {" ".join(names)}; do
            (echo 0 >{CGROUPS}{where}/cgroup.procs; exec {work}/$name {work}/out/$name) 2>/dev/null; done""",
                    os.O_CREAT | os.O_TRUNC)
        os.kill(1, signal.SIGUSR1)
        wait_for(lambda: os.path.exists(work / "out/plain"), "the first process")
        return sorted(os.listdir(work / "out"))

    assert start_all(cgroup) == ["plain"]
    wait_for(lambda: {(event["op"], event.get("path") or event["detail"]) for event in refusals(daemon.events())} >= {
        ("exec", f"{work}/denied"), ("privilege", "set-id program")}, "the refusals")
    os.unlink(work / "out/plain")
    assert start_all("") == sorted(names)


@pytest.mark.parametrize("kind", ["run", "guard"])
def test_no_unmounting_for_the_host(daemon, work, kind):
    make_tree(work, "real/secret", "real/plain", "project/folder/", "project/own/", "project/file", "project/new",
              "project/other", "top/")
    project, cgroup = work / "project", new_cgroup()
    denied = {"deny": [project / "folder/secret"]}
    daemon.attach("g", [cgroup], default="allow", files=denied)

    def from_another_namespace(function):
        """In a namespace that has none of the host's mounts, so the kernel does not say EBUSY."""
        def action():
            held = os.open(project, os.O_PATH)
            calls.enter_namespaces()
            calls.mount("none", work / "top", "tmpfs")
            os.chdir(work / "top")
            calls.syscall("pivot_root", ".", ".")
            calls.syscall("umount2", ".", 2)
            os.fchdir(held)
            function()
        return action

    def cover_own():
        calls.enter_namespaces()
        calls.mount("none", project / "own", "tmpfs")

    with (Sandbox({"files": {"write": [project], **denied}}, cwd=work) if kind == "run" else
          CgroupMember(daemon, "g", cgroup, cwd=work)) as sandbox:
        for name, source, remove in [("folder", "real", lambda: os.rmdir("folder")),
                                     ("file", "real/plain", lambda: os.rename("new", "file")),
                                     ("file", "real/plain", lambda: os.unlink("file")),
                                     ("other", "real/plain", lambda: os.rename("other", "moved"))]:
            sh(f"mount --bind {source} project/{name}", cwd=work)
            sandbox.refuses(from_another_namespace(remove), EBUSY, op="remove", rule="builtin:mount",
                            path=project / name)
            assert not sh(f"findmnt {project}/{name} || true")
        with RemoteProcess([], **as_user("dev")) as other:
            other.call(cover_own, True)
            sandbox.allows(lambda: os.rmdir(project / "own"))
    sh("umount project/moved", cwd=work)
