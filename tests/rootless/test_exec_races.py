"""execve(), which the gate cannot make itself: races for a denied program, and ordinary work under tracers.

TEST_ATTEMPTS, divided by 50, is the number of attempts in each race.
"""

import ctypes
import os
import pathlib
import signal
import subprocess
import threading
import time
from errno import E2BIG, EFAULT, ENOEXEC, EPERM

import pytest

import calls
from harness import Sandbox, as_user, execute, make_tree, run, run_command, sh, wait_for

ATTEMPTS = int(os.environ.get("TEST_ATTEMPTS", 5000)) // 50
SWAP_EXEC = ["python3", "-S", "/src/tests/programs/swap_exec.py"]
LOADER = b"/lib64/ld-linux-x86-64.so.2"
PTRACE_TRACEME, PTRACE_SEIZE = 0, 0x4206


@pytest.fixture
def tree(work):
    """The directory is writable, so Landlock lets the kernel execute all of it."""
    make_tree(work, "clear/", "vault/", "link -> clear", "other-link -> vault")
    for name in "clear", "vault":
        sh(f"cp /bin/cat {name}; cp {LOADER.decode()} {name}/loader; echo '#!/bin/echo {name}/line' >{name}/script",
           cwd=work)
    (work / "uses-link").write_bytes(
        pathlib.Path("/bin/cat").read_bytes().replace(LOADER, b"link/loader".ljust(len(LOADER), b"\0")))
    sh("chmod 755 uses-link */script", cwd=work)
    return work


@pytest.mark.long
@pytest.mark.parametrize("kind, tracer", [
    ("string", "none"), ("link", "none"), ("loader", "none"), ("script", "none"), ("longest-name", "none"),
    ("link", "stays"), ("script", "stays"), ("link", "dies")])
def test_no_race_runs_or_shows_a_denied_program(tree, kind, tracer):
    def shows(directory, output):
        return any(f"{directory}/{name}" in output for name in ["line", f"{'loader' if kind == 'loader' else 'cat'}\n"])

    result = run(f"{' '.join(SWAP_EXEC)} {kind} {tracer} {ATTEMPTS}", "-q", "--deny", "vault", cwd=tree)
    assert result.returncode == 0, result.stderr
    assert not shows("vault", result.stdout)
    assert "exec" in {event["op"] for event in result.refusals}
    assert shows("clear", result.stdout) or tracer == "dies"  # then the tracer's SIGTRAP ends each program

    wait_for(lambda: shows("vault", execute(*SWAP_EXEC, kind, tracer, 40, cwd=tree, **as_user("dev")).stdout),
             "the control to win")


@pytest.mark.long
@pytest.mark.parametrize("tracer", ["", "strace -f -o /dev/null", "gdb -nx -batch-silent -ex run --args"])
def test_ordinary_programs_and_failures(work, tracer):
    """Arguments that look like a #! line's, nested scripts, a script without that line, and a late failure."""
    (work / "job").write_text(r"""
        printf '#!/bin/echo  one two \n' >inner; printf '#!./inner three\n' >outer; echo 'echo plain' >plain
        chmod +x inner outer plain; ./outer four; /bin/echo -n a b /bin/echo; env ./plain; ./plain
        for i in 1 2 3 4; do /bin/true & done; wait; exec env env echo end""")
    result = run(f"{tracer} sh job", "-q", cwd=work)
    assert result.stdout == "one two ./inner three ./outer four\na b /bin/echoplain\nplain\nend\n", result.stderr
    assert "exec" not in {event["op"] for event in result.refusals}


def test_a_failed_call_leaves_the_caller_untraced(work):
    def fail_twice():
        codes = []
        for program, argument in ("./text", "x"), ("/bin/true", "x" * (1 << 18)):
            try:
                os.execv(program, [argument])
            except OSError as error:
                codes.append(error.errno)
        return codes, "TracerPid:\t0\n" in calls.read("/proc/self/status")

    (make_tree(work, "text") / "text").chmod(0o755)
    with Sandbox(cwd=work) as sandbox:
        assert sandbox.allows(fail_twice) == ([ENOEXEC, E2BIG], True)


def test_a_tracer_outside_can_follow_only_the_first_program(work):
    result = execute("strace", "-fe", "trace=execve", *run_command(), "echo", "ran", cwd=work)
    assert result.stdout == "ran\n" and '["echo", "ran"]' in result.stderr, result.stderr
    result = execute("strace", "-fo", "/dev/null", *run_command(), "env", "echo", "ran", cwd=work)
    assert result.stdout == "" and "not permitted" in result.stderr and "execve under this tracer" in result.stderr
    result = execute("strace", "-fo", "/dev/null", *run_command("--mode", "audit"), "env", "echo", "ran", cwd=work)
    assert result.stdout == "ran\n"


def test_a_second_thread_can_execute(work):
    script = "import os, threading; threading.Thread(target=os.execvp, args=['sh', ['sh', '-c', 'exit 7']]).start()"
    assert run(f'exec python3 -S -c "{script}"', cwd=work).returncode == 7


def test_a_caller_that_its_tracer_would_not_stop_is_refused(work):
    def with_sigtrap_blocked():
        calls.libc.ptrace(PTRACE_TRACEME, 0, 0, 0)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTRAP])

    def blocked():
        subprocess.call("/bin/true", preexec_fn=with_sigtrap_blocked)

    def seized_without_the_option():
        reader, writer = os.pipe()
        if not (child := os.fork()):
            try:
                os.read(reader, 1)
                os.execv("/bin/true", ["true"])
            except OSError as error:
                os._exit(error.errno)
        assert calls.libc.ptrace(PTRACE_SEIZE, child, 0, 0) == 0
        os.write(writer, b"x")
        if code := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
            raise OSError(code, "execv")

    with Sandbox(cwd=work) as sandbox:
        for attempt in blocked, seized_without_the_option:
            sandbox.refuses(attempt, EPERM, op="privilege", detail="execve under this tracer")


def test_memory_of_another_process_inside(work):
    """The gate makes these calls. The buffers are cut differently at the two ends, and the last is not mapped."""
    def copy():
        def transfer(call, local, *remote):
            def vector(pairs):
                return (ctypes.c_size_t * (2 * len(pairs)))(*[number for pair in pairs for number in pair]), len(pairs)

            size = call(child, *vector([(ctypes.addressof(each), len(each)) for each in local]), *vector(remote), 0)
            return size if size >= 0 else -ctypes.get_errno()

        theirs, first, second = [ctypes.create_string_buffer(text, len(text)) for text in [b"abcdef", b"12", b"34567"]]
        if not (child := os.fork()):
            time.sleep(60)
        at = ctypes.addressof(theirs)
        sizes = [transfer(calls.libc.process_vm_writev, [first], (at + 1, 2)),
                 transfer(calls.libc.process_vm_readv, [first, second], (at, 3), (at + 3, 3), (8, 1)),
                 transfer(calls.libc.process_vm_readv, [first], (8, 1))]
        os.kill(child, signal.SIGKILL)
        return sizes, first.raw + second.raw

    with Sandbox(cwd=work) as sandbox:
        assert sandbox.allows(copy) == sandbox.control(copy) == ([2, 6, -EFAULT], b"a12def7")


def test_a_traced_caller_with_threads_is_refused(work):
    def start_thread_and_be_traced():
        threading.Thread(target=time.sleep, args=[60]).start()
        calls.libc.ptrace(PTRACE_TRACEME, 0, 0, 0)

    def attempt():
        subprocess.Popen("/bin/true", preexec_fn=start_thread_and_be_traced).kill()

    with Sandbox(cwd=work) as sandbox:
        sandbox.refuses(attempt, EPERM, op="privilege", detail="execve under this tracer")


@pytest.mark.long
def test_callers_that_are_stopped_or_killed_meanwhile(work):
    """Each keeps executing. The orphans are the gate's own children, and so is the command, whose status must hold."""
    (work / "again").write_text('exec sh again')
    script = """for i in {1..40}; do
            sh again & child=$!; orphan=$(sh again >&- & echo $!)
            for signal in STOP CONT STOP CONT KILL; do kill -$signal $child $orphan; /bin/true; done
            wait -f $child; test $? = 137 || exit
            while test -e /proc/$orphan; do :; done
        done 2>&-
        echo all ended
        sh -c 'sleep 0.1; kill -KILL $PPID' & exec sh again"""
    result = run(script, cwd=work)
    assert (result.stdout, result.returncode) == ("all ended\n", 128 + signal.SIGKILL)


@pytest.mark.long
def test_arguments_of_every_length_pass(work):
    """The gate compares the first ones with those that it has read, and kills the process for any other."""
    def start_all():
        for count, length in [(0, 0), (3, 0), (11, 255), (12, 255), (13, 256), (40, 7), (2, 100000)]:
            words = [os.urandom(length).hex()[:length] for _ in range(count)]
            for program in "/bin/echo", "./script", f"{'./' * 200}script":
                assert subprocess.check_output([program, *words], text=True).endswith(" ".join(words) + "\n")
        if not (child := os.fork()):
            fd = os.open("script", os.O_RDONLY)
            os.set_inheritable(fd, True)
            os.execve(fd, ["script", "x"], {})
        assert os.waitpid(child, 0)[1] == 0

    (work / "script").write_text("#!/bin/echo one two\n")
    (work / "script").chmod(0o755)
    with Sandbox(cwd=work) as sandbox:
        sandbox.allows(start_all)


@pytest.mark.long
def test_leak_sanitizer_works(work):
    """Its helper shares the program's descriptors, and traces its threads."""
    (work / "main.c").write_text("#include <stdlib.h>\nint main(int n) { while (--n) malloc(77); }")
    result = run("gcc -w -fsanitize=address main.c && ./a.out && echo clean && ./a.out 1 2 3", cwd=work)
    assert result.stdout == "clean\n" and "LeakSanitizer: detected memory leaks" in result.stderr, result.stderr
    assert result.refusals == []
