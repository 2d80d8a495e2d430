"""What holds with either of the other kernels, and one test for each row of "What differs" in docs/isolation.md.

A start is slow under emulation, so most tests share one lasting sandbox, and use small programs in it.
"""

import contextlib
import errno
import fcntl
import os
import pathlib
import pty
import re
import select
import signal
import socket
import struct
import subprocess
import termios
import threading

import pytest

import calls
import internet
import isolation
import lasting
from backend import BACKEND
from harness import (CORDON, execute, leftovers, make_tree, matches, policy_file, read_events, refusals, serial, sh,
                     temporary_path, wait_for)
from projects import outside

KERNELS = [pytest.param(name, marks=pytest.mark.needs(name)) for name in ["gvisor", "microvm"]]
LISTED_PORT, UNLISTED_PORT, INSIDE_PORT = 7101, 7102, 7103


def only(name):
    return pytest.mark.parametrize("kernel", [pytest.param(name, marks=pytest.mark.needs(name))], indirect=True)


@pytest.fixture(scope="module", params=KERNELS)
def kernel(request):
    return request.param


@pytest.fixture(scope="module")
def project():
    root = make_tree(pathlib.Path(f"/work/{next(serial)}"), "project/secret", "project/program", "beside/",
                     "project/vault/key", "project/vault/open", "project/.envrc")
    (root / "project/program").write_text("#!/bin/sh\n")
    (root / "project/program").chmod(0o755)
    outside("""git init -q; git add .envrc; git commit -qm one; git clone -q . ../library
        git switch -qc other; echo two >.envrc; git commit -qam two; git switch -q -""", root / "project")
    return root / "project"


@pytest.fixture(scope="module")
def sandbox(kernel, project, servers):
    owner = lasting.Owner(None)
    yield owner.start(*isolation.options(kernel), "--deny", "secret", "--deny", "program", "--allow", "web.test",
                      "--allow", f"localhost:{LISTED_PORT}", "--socket", project.parent / "listed.sock",
                      "--deny", "vault", "--except", "vault/open", "--deny", "denied-link", "--env", "GIVEN=a b",
                      cwd=project)
    owner.close()


@contextlib.contextmanager
def start(kernel, cwd, *arguments, **process):
    """`cordon run`, with what follows its options."""
    with lasting.Owner(None).popen("run", *BACKEND.run_options, "--user", "dev", "-q", *isolation.options(kernel),
                                   *arguments, cwd=cwd, **process) as run:
        try:
            yield run
        finally:
            run.kill()


def refused(sandbox, script, message, control=None, **event):
    """The script fails with this message and this event, and then succeeds outside."""
    before = len(sandbox.events())
    result = sandbox.exec(script, "-q")
    assert result.returncode and message in result.stderr, result
    found = wait_for(lambda: [each for each in refusals(sandbox.events()[before:]) if matches(each, event)], event)
    outside(control or script, sandbox.events()[0]["path"])
    return found[0]


@contextlib.contextmanager
def greeter(family, address):
    with socket.create_server(address, family=family) as server:
        def greet():
            with contextlib.suppress(OSError):
                while True:
                    with server.accept()[0] as client:
                        client.sendall(b"hello\n")

        if family == socket.AF_UNIX:
            os.chmod(address, 0o777)
        threading.Thread(target=greet, daemon=True).start()
        yield
        server.shutdown(socket.SHUT_RDWR)


def test_a_command_starts_as_it_would_on_the_host(sandbox, kernel, project):
    assert sandbox.sh('id -u; id -g; pwd; echo "$GIVEN"; hostname').splitlines() == [
        "1000", "1000", str(project), "a b", os.uname().nodename]
    assert sandbox.sh("cat /proc/version") != calls.read("/proc/version")
    assert matches(sandbox.events()[0], dict(op="start", backend=BACKEND.name, isolation=kernel))
    assert sandbox.owner.status()[sandbox.id]["isolation"] == kernel


def test_the_project_is_in_place_and_the_rules_hold(sandbox, project):
    sandbox.sh("mkdir -p a/b; echo one >a/b/c; echo two >>a/b/c; mv a/b a/d; "
               "ln -s d/c a/e; ln a/d/c a/f; chmod 600 a/f")
    assert outside("cat a/e; stat -c '%a %h %U' a/d/c", project) == "one\ntwo\n600 2 dev\n"
    refused(sandbox, "cat secret", "No such file", op="read", path=project / "secret", rule="--deny")
    refused(sandbox, "mkdir ../beside/new", "Permission denied", op="create", path=project.parent / "beside/new")
    assert "--except" in sandbox.sh(f"{CORDON} why")


def test_an_exception_beneath_a_denied_directory(sandbox, project):
    before = len(sandbox.events())
    assert sandbox.sh("ls -l >/dev/null; cat vault/open") == "project/vault/open"
    assert refusals(sandbox.events()[before:]) == []
    refused(sandbox, "cat vault/key", "No such file", op="read", path=project / "vault/key")
    refused(sandbox, "echo >>secret", "Permission denied", ": >>secret", op="write", path=project / "secret")


def test_git_makes_its_checked_writes(sandbox, project):
    sandbox.sh("git switch -q other; git config user.name Inside; git worktree add -q tree -b new")
    assert outside("cat .envrc; git config user.name; git -C tree branch --show-current", project) == (
        "two\nInside\nnew\n")
    refused(sandbox, "echo planted >.envrc", "Permission denied", "echo two >.envrc", op="write",
            path=project / ".envrc")


@pytest.mark.long
def test_git_adds_a_submodule(sandbox, project):
    sandbox.sh(f"git -c protocol.file.allow=always submodule -q add {project.parent}/library library")
    assert outside("git -C library config core.fileMode; git -C library log --format=%s; cat library/.git",
                   project) == "true\none\ngitdir: ../.git/modules/library\n"
    refused(sandbox, "touch .git/modules/library/hooks/pre-commit", "Permission denied", op="create")


def test_a_file_that_was_used_is_revoked_too(sandbox, project):
    file = make_tree(project.parent, "elsewhere/file") / "elsewhere/file"
    assert sandbox("grant", "--write", file).returncode == 0
    sandbox.sh(f"echo >>{file}")
    assert sandbox("revoke", "--write", file).returncode == 0
    refused(sandbox, f"echo >>{file}", "Permission denied", op="write", path=file)


def test_grants_and_the_hosts_changes_show_at_once(sandbox, project):
    with sandbox.popen("while read line; do eval \"$line\" 2>&1 || :; done") as shell:
        def ask(line):
            print(line, file=shell.stdin, flush=True)
            return shell.stdout.readline()

        assert "No such file" in ask("cat late")
        for text in "first", "a longer second", "other":
            outside(f"echo {text} >late", project)
            assert ask("cat late") == f"{text}\n"
        outside("echo alike >new; touch -r late new; sleep 0.2; cp -p new late; sleep 0.2", project)
        assert ask("cat late") == "alike\n"
        outside("echo replaced >new; mv new late", project)
        assert ask("cat late") == "replaced\n"
        assert "Permission denied" in ask("echo x >../beside/granted")
        assert sandbox("grant", "--write", project.parent / "beside").returncode == 0
        assert ask("echo x >../beside/granted && echo written") == "written\n"
        assert sandbox("revoke", "--write", project.parent / "beside").returncode == 0
        assert "Permission denied" in ask("echo y >../beside/revoked && echo written")
    assert (project.parent / "beside/granted").read_text() == "x\n"


def test_names_and_the_hosts_loopback(sandbox, project):
    assert sandbox.sh("curl -sS http://web.test/") == "web.test"
    refused(sandbox, "curl -sS http://evil.test/", "Could not resolve", op="resolve", host="evil.test")
    with greeter(socket.AF_INET, ("127.0.0.1", LISTED_PORT)), greeter(socket.AF_INET, ("127.0.0.1", UNLISTED_PORT)):
        assert sandbox.sh(f"cat </dev/tcp/127.0.0.1/{LISTED_PORT}") == "hello\n"
        refused(sandbox, f"cat </dev/tcp/127.0.0.1/{UNLISTED_PORT}", "Permission denied", op="connect",
                port=UNLISTED_PORT)


def test_the_host_reaches_a_server_inside(sandbox):
    def greeting():
        with contextlib.suppress(ConnectionRefusedError), calls.dial("127.0.0.1", INSIDE_PORT) as client:
            return calls.read_all(client)

    with sandbox.popen(f"socat TCP-LISTEN:{INSIDE_PORT},bind=127.0.0.1,reuseaddr 'EXEC:echo inside'"):
        assert wait_for(greeting) == b"inside\n"
    wait_for(lambda: greeting() is None, "the port to close")


def test_run_has_the_commands_streams_signals_and_status(kernel, work):
    data = os.urandom(300000).hex()
    with start(kernel, work, "--", "sh", "-c", "trap 'echo got it; exit 7' USR1; cat; echo error >&2; sleep 600 & wait",
               stderr=subprocess.PIPE) as run:
        writer = threading.Thread(target=lambda: (run.stdin.write(data), run.stdin.close()))
        writer.start()
        assert run.stdout.read(len(data)) == data and run.stderr.readline() == "error\n"
        run.send_signal(signal.SIGUSR1)
        assert (run.stdout.read(), run.wait()) == ("got it\n", 7)


def test_a_terminal(sandbox):
    def expect(text, seen=""):
        while text not in seen:
            assert select.select([master], [], [], 60)[0], seen
            seen += os.read(master, 999).decode()

    def resize(rows, columns):
        fcntl.ioctl(master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    master, terminal = pty.openpty()
    resize(24, 80)
    # bash can lose a SIGINT that comes as a child ends, so sed takes its place first.
    script = "trap 'stty size; exec sed s/w/W/' WINCH; stty size; read x; echo got $x; while :; do sleep 0.1; done"
    with subprocess.Popen(["setsid", "-wc", *sandbox.owner.line, "exec", sandbox.id, "--", "bash", "-c", script],
                          stdin=terminal, stdout=terminal, stderr=terminal) as process:
        expect("24 80")
        os.write(master, b"keys\r")
        expect("got keys")
        resize(30, 100)
        expect("30 100")
        os.write(master, b"word\r")
        expect("Word")
        os.write(master, b"\3")
        assert process.wait(120) == 128 + signal.SIGINT
    os.close(master)
    os.close(terminal)


@pytest.mark.long
def test_the_time_limit_asks_first(kernel, work):
    audit = temporary_path(".jsonl")
    with start(kernel, work, "--audit", audit, "--time", "20s", "--", "sh", "-c",
               "trap 'echo asked; exit' TERM; sleep 600 & wait") as run:
        assert (run.stdout.read(), run.wait()) == ("asked\n", 124)
    assert any(matches(event, dict(op="limit", detail="time")) for event in read_events(audit))


@pytest.mark.long
def test_the_memory_limit_holds(kernel, work):
    hog = "dd if=/dev/zero of=/dev/null count=1 bs"
    with start(kernel, work, "--memory", "512M", "--", "sh", "-c", f"{hog}=50M && echo little; {hog}=520M && echo much",
               stderr=subprocess.PIPE) as run:
        assert run.communicate()[0] == "little\n" and run.returncode
    outside(f"{hog}=520M", work)


@pytest.mark.long
def test_the_size_of_an_ephemeral_run_holds(kernel, work):
    audit = temporary_path(".jsonl")
    with start(kernel, work, "--audit", audit, "--ephemeral", "--memory", "512M", "--", "sh", "-c",
               "fallocate -l 250M big && echo fits; head -c 10M /dev/zero >more && sleep 1000") as run:
        assert run.stdout.read() == "fits\n" and run.wait()
    assert [event["detail"] for event in read_events(audit) if event["op"] == "limit"] == ["size"]
    assert os.listdir(work) == []


def test_nothing_is_left_after_sigkill(kernel, work):
    def processes():
        return set(execute("pgrep", "-r", "DRST", "-f", "runsc|qemu-system|^cordon-shim").stdout.split())

    before = processes(), set(map(str, leftovers())), calls.read("/proc/self/mountinfo")
    with start(kernel, work, "--", "sh", "-c", "echo started; sleep 600") as run:
        assert run.stdout.readline() == "started\n" and processes() - before[0]
        run.kill()
    wait_for(lambda: processes() <= before[0] and set(map(str, leftovers())) <= before[1], "all to go")
    assert calls.read("/proc/self/mountinfo") == before[2]


def test_a_program_that_is_missing_old_or_planted_starts_nothing(kernel, work):
    program = {"gvisor": "runsc", "microvm": "qemu-system-x86_64"}[kernel]
    old = make_tree(pathlib.Path(f"/opt/{next(serial)}"), user="root")
    for directory in old, work:
        (directory / program).write_text("#!/bin/sh\necho 'unknown option' >&2; exit 2\n")
        (directory / program).chmod(0o755)

    for path, words in [("/nowhere", ["is not in PATH", "or later"]), (old, ["unknown option", "or later"]),
                        (work, ["a sandbox could change"])]:
        result = execute(*BACKEND.wrapper("dev"), "env", f"PATH={path}", CORDON, "run", *BACKEND.run_options, "--user",
                         "dev", *isolation.options(kernel), "--", "/bin/touch", "made", cwd=work)
        assert result.returncode == 125 and all(each in result.stderr for each in words), result.stderr
    assert not (work / "made").exists()


def test_a_read_list_holds(kernel, work):
    make_tree(work, "in/file", "out/file")
    policy = policy_file({"files": {"read": ["/usr", "/etc", "in"], "deny": ["/proc"]}})
    audit = temporary_path(".jsonl")
    with start(kernel, work, "-p", policy, "--audit", audit, "--",
               "sh", "-c", "cp in/file $TMPDIR; cat $TMPDIR/file out/file", stderr=subprocess.PIPE) as run:
        output, errors = run.communicate()
    assert output == "in/file" and "out/file: No such file" in errors
    assert {event["path"] for event in refusals(read_events(audit))} == {str(work / "out/file")}


@pytest.mark.slow
@pytest.mark.needs("root_setup")
def test_a_microvm_that_root_sets_up(work):
    """This guest is emulated inside an emulated one."""
    make_tree(work, "plain", "secret")
    audit = temporary_path(".jsonl")
    with start("microvm", work, "--audit", audit, "--memory", "768M", "--deny", "secret", "--",
               "cat", "/proc/1/comm", "plain", "secret", stderr=subprocess.PIPE) as run:
        output, errors = run.communicate()
    assert output == "cordon-init\nplain" and "secret: No such file" in errors, errors
    assert [(event["op"], event["path"]) for event in refusals(read_events(audit))] == [("read", str(work / "secret"))]
    assert outside("cat secret", work) == "secret"


def test_root_needs_a_microvm(work):
    result = lasting.Owner(None)("run", "--backend", BACKEND.name, "--root", "--", "true", cwd=work)
    assert result.returncode == 125 and "add --isolation microvm" in result.stderr


def test_doctor_provokes_a_refusal_and_prints_the_table(kernel):
    options = isolation.options(kernel)
    result = execute(*BACKEND.wrapper("dev"), "env", "SUDO_UID=1000", "SUDO_GID=1000", CORDON, "doctor", *options)
    rows = re.findall(r"^\| ([^|]+) \| (Both|gvisor|microvm) \| (.*) \|$", calls.read("/src/docs/isolation.md"), re.M)
    assert result.returncode == 0, result.stdout + result.stderr
    assert re.findall(r"^  - (.*)\.$", result.stdout, re.M) == [
        text.replace("`", "") for _, under, text in rows if under in ("Both", kernel)]
    subjects = {subject for subject, _, _ in rows}
    assert all(f"test_{subject.lower().replace(' ', '_')}" in globals() for subject in subjects)
    assert set(isolation.differences()) == {(subject, under.replace("Both", "gvisor microvm"))
                                            for subject, under, _ in rows}


def test_processes(sandbox):
    before = len(sandbox.events())
    assert sandbox.sh("cat /proc/1/comm") == "cordon-init\n"
    assert "pytest" not in sandbox.sh("cat /proc/[0-9]*/cmdline 2>/dev/null | tr -d '\\0'").replace("'pytest'", "")
    assert sandbox.sh("ls /dev/shm; touch /dev/shm/inside") == "" and not os.path.exists("/dev/shm/inside")
    segment = outside("ipcmk -M 4096", "/").split()[-1]
    assert "invalid id" in sandbox.exec(f"ipcrm -m {segment}").stderr
    outside(f"ipcrm -m {segment}", "/")
    assert refusals(sandbox.events()[before:]) == []


def test_actor(sandbox, kernel, project):
    event = refused(sandbox, "env ./program", "No such file", op="read", path=project / "program")
    assert os.path.basename(event["exe"]) in ("runsc", "cordon-shim")


def test_streams(sandbox, project):
    with open(project / "secret") as given:
        assert sandbox.sh("stat -Lc %F /dev/stdin; head -c1", stdin=given) == "fifo\np"
        assert os.lseek(given.fileno(), 0, os.SEEK_CUR) == len("project/secret")
    assert sandbox.sh("echo again >/dev/stdout") == "again\n"


@pytest.mark.long
def test_links(sandbox, project):
    make_tree(project, "target", "denied-link -> target", "way-in -> vault/key")
    assert sandbox.sh("cat denied-link") == "target"
    refused(sandbox, "cat way-in", "No such file", op="read", path=project / "vault/key")


def test_unix_sockets(sandbox, project):
    listed, unlisted = project.parent / "listed.sock", project.parent / "unlisted.sock"
    with greeter(socket.AF_UNIX, str(unlisted)):
        refused(sandbox, f"socat -u UNIX-CONNECT:{unlisted} -", "socat", op="unix", path=unlisted)
    with socket.create_server(str(listed), family=socket.AF_UNIX) as server:
        listed.chmod(0o777)
        with sandbox.popen(f"echo hello | socat -u - UNIX-CONNECT:{listed}"), server.accept()[0] as client:
            peer = struct.unpack("3i", client.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0]
            assert calls.read_all(client) == b"hello\n" and "socat" not in calls.read(f"/proc/{peer}/comm")


PASS_A_DESCRIPTOR = """
import os, socket
server = socket.create_server("own.sock", family=socket.AF_UNIX)
client = socket.socket(socket.AF_UNIX)
client.connect("own.sock")
socket.send_fds(client, [b"x"], [1])
os.write(socket.recv_fds(server.accept()[0], 1, 1)[1][0], b"passed")
os.unlink("own.sock")
"""


def test_a_descriptor_passes_over_a_socket_that_is_bound_inside(sandbox):
    """Each client of tmux hands the server its terminal in this way."""
    assert sandbox.sh(f"python3 -Sc '{PASS_A_DESCRIPTOR}'") == "passed"


def test_changes_by_the_host(sandbox, project):
    with open(make_tree(project, "lock") / "lock") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        assert sandbox.sh("flock -n lock sh -c 'flock -n lock true || echo held inside'") == "held inside\n"


@pytest.mark.parametrize("option", ["--memory=100M", "--pids=20"])
def test_limits(kernel, work, option):
    with start(kernel, work, option, "--", "true", stderr=subprocess.PIPE) as run:
        assert "needs a limit of at least" in run.stderr.read() and run.wait() == 125


@only("gvisor")
def test_host_sockets(sandbox):
    with socket.create_server("\0outside", family=socket.AF_UNIX):
        assert "Connection refused" in sandbox.exec("socat -u - ABSTRACT-CONNECT:outside").stderr
        outside("socat -u /dev/null ABSTRACT-CONNECT:outside", "/")


@only("gvisor")
def test_checks_by_mode(sandbox):
    before = len(sandbox.events())
    assert "Permission denied" in sandbox.exec("touch /etc/new").stderr
    assert sandbox.sh("stat -c %u /etc; id -G") == "65534\n1000\n" and refusals(sandbox.events()[before:]) == []


@only("gvisor")
def test_root(kernel, work):
    result = lasting.Owner(None)("run", *BACKEND.run_options, "--user", "root", *isolation.options(kernel), "--",
                                 "true", cwd=work)
    assert result.returncode == 125 and "name another user with --user" in result.stderr


@only("gvisor")
def test_system_calls(sandbox):
    result = sandbox.exec(f"{calls.PROBE} uring-open file")
    assert result.returncode == errno.ENOSYS, result


@only("gvisor")
def test_lookups(sandbox, project):
    refused(sandbox, "echo >>vault/key", "No such file", ": >>vault/key", op="read", path=project / "vault/key")


@only("gvisor")
def test_mounts(kernel, work):
    make_tree(work, "shared/", "private/", "secret/key", "plain/file")
    sh("""mount -t tmpfs --make-shared none shared; mount -t tmpfs --make-private none private
          mkdir {shared,private}/plain shared/alias""", cwd=work)
    with start(kernel, work, "--deny", "secret", "--", "sh", "-c", "echo; read x; cat */plain/* shared/alias/key",
               stderr=subprocess.PIPE) as run:
        run.stdout.readline()
        sh("for top in shared private; do mount --bind plain $top/plain; done; mount --bind secret shared/alias",
           cwd=work)
        output, errors = run.communicate("\n")
    assert output == "plain/file" and "key: No such file" in errors
    assert outside("cat shared/alias/key", work) == "secret/key"
    sh("umount -l shared private", cwd=work)


@only("gvisor")
def test_git(sandbox, project):
    outside("touch -d yesterday .envrc; git update-index -q --refresh", project)
    assert sandbox.sh("git diff-files --name-only") == ""
    result = sandbox.exec("npm_lifecycle_event=prepare git config core.fsmonitor planted")
    assert result.returncode and outside("git config core.fsmonitor || :", project) == ""
    sandbox.sh("mkdir -p .git/worktrees/{fine,bad}; echo ../.. >.git/worktrees/fine/commondir")
    refused(sandbox, "echo /tmp >.git/worktrees/bad/commondir", "Permission denied", op="write",
            path=project / ".git/worktrees/bad/commondir")


@only("microvm")
def test_paths(sandbox, project):
    make_tree(project, "before/file")
    with sandbox.popen("cd before; echo; read; cat file || cat ../after/file", stderr=subprocess.PIPE) as shell:
        shell.stdout.readline()
        (project / "before").rename(project / "after")
        assert "cat: file: " in shell.communicate("\n")[1]
    sandbox.sh("cd after; ln file link; flock file flock -n link true")


@pytest.mark.long
def test_attributes(sandbox):
    script = ("import errno, os\n"
              "for call in lambda: os.setxattr('.', 'user.a', b''), lambda: os.open('.', os.O_TMPFILE | os.O_RDWR):\n"
              "    try: call()\n"
              "    except OSError as error: print(errno.errorcode[error.errno])")
    assert sandbox.sh("python3 -S", input=script).split() == ["ENOTSUP"] * 2


@only("microvm")
def test_other_hosts(sandbox):
    refused(sandbox, f"head -1 </dev/tcp/{internet.NEAR4}/{internet.GREETER}", "Network is unreachable", op="connect",
            addr=internet.NEAR4, port=internet.GREETER)
    sandbox.sh(f"echo >/dev/udp/{internet.FAR4}/{internet.ECHO}")
    wait_for(lambda: [each for each in refusals(sandbox.events()) if matches(each, dict(addr=internet.FAR4))])
    assert "192.0.0.15/" in sandbox.sh("ip address")


@only("microvm")
def test_loopback(sandbox):
    with greeter(socket.AF_INET, ("127.0.0.1", UNLISTED_PORT)):
        result = sandbox.exec(f"socat TCP-LISTEN:{UNLISTED_PORT},bind=127.0.0.1 -")
    assert re.search(r"listen\(.*Address already in use", result.stderr), result.stderr
