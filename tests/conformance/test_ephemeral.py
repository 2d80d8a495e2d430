"""Runs whose writes never reach the host, and the patch that they can leave."""

import glob
import os
import re
import stat
import subprocess
from errno import EACCES, ENOENT

import pytest

import calls
import isolation
from backend import BACKEND
from harness import KERNEL, Sandbox, as_user, execute, make_tree, run, run_command, sh, wait_for

pytestmark = [pytest.mark.needs("ephemeral"), pytest.mark.usefixtures("disk")]


def snapshot(root):
    """All that git would keep, but for a microVM's saved guests."""
    found = {}
    for directory, directories, files in os.walk(os.fsencode(root)):
        directories[:] = [name for name in directories
                          if name != b".git" and os.path.join(directory, name) != bytes(isolation.STORE)]
        for path in [os.path.join(directory, name) for name in directories + files]:
            mode, name = os.lstat(path).st_mode, os.path.relpath(path, os.fsencode(root))
            if stat.S_ISLNK(mode):
                found[name] = os.readlink(path)
            elif stat.S_ISREG(mode):
                found[name] = (bool(mode & 0o100), open(path, "rb").read())
    return found


def test_writes_are_seen_inside_and_never_outside(caller, home, work):
    project = make_tree(work / "project", "file", "tree/old", ".env", ".git/config", "alias/")
    make_tree(home, ".tool.json", ".netrc", ".ssh/known_hosts")
    make_tree(work, "elsewhere/")
    sh("mount --bind project/tree elsewhere", cwd=work)
    before = snapshot(project), snapshot(home)
    with Sandbox(None, "--ephemeral", "--write", "~/.tool.json*", cwd=project, caller=caller) as sandbox:
        sandbox.allows(lambda: (calls.write("file", "new", os.O_TRUNC),
                                calls.shell("rm -r tree; mkdir tree; echo >tree/new"),
                                calls.write(home / ".tool.json.tmp", "saved"),
                                os.rename(home / ".tool.json.tmp", home / ".tool.json"),
                                calls.write("/tmp/scratch"), calls.write(os.environ["TMPDIR"] + "/own")))
        assert sandbox.allows(lambda: (calls.read(project / "file"), os.listdir("tree"),
                                       calls.read(home / ".tool.json"))) == (
            "new", ["new"], "saved")
        assert (snapshot(project), snapshot(home)) == before and not os.path.exists("/tmp/scratch")
        sandbox.allows(lambda: (os.stat(".env"), os.stat(home / ".ssh"), calls.read(home / ".ssh/known_hosts")))
        sandbox.refuses(lambda: calls.read(".env"), ENOENT, op="read", path=project / ".env")
        sandbox.refuses(lambda: calls.read(home / ".netrc"), ENOENT, op="read")
        sandbox.refuses(lambda: os.utime(".git/config"), EACCES, op="attr")
        sandbox.refuses(lambda: os.utime(home), EACCES, op="attr")
        sandbox.refuses(lambda: open(work / "elsewhere/old", "r+").close(), EACCES, op="write",
                        rule="builtin:ephemeral")
    sh("umount elsewhere", cwd=work)
    assert (snapshot(project), snapshot(home)) == before
    assert not glob.glob("/var/tmp/.cordon-*") and "cordon" not in calls.read("/proc/self/mounts")


CHANGES = r"""
    sed -i 's/^7$/seven/; s/^150$/&\nextra/; /^290$/d' long; printf 'no newline' >>text; : >emptied; touch empty
    rm gone; rm -r tree; mv renamed 'new name'; mv folder moved; chmod +x script; chmod -x tool; echo more >>tool
    ln -sfn elsewhere link; rm was-link; echo file >was-link; rm was-file; ln -s text was-file
    rm becomes-folder; mkdir becomes-folder; echo in >becomes-folder/file; rm -r becomes-file; echo file >becomes-file
    rm -r again; mkdir again; echo new >again/new; printf again/same >again/same
    head -c 70000 /dev/urandom >binary; printf '\0more' >>old-binary; printf 'a\r\nb\r\n' >crlf; touch untouched
    echo odd >$'tab\t"quote"\nline\\\xff\e[2J'; echo dash >./-é; mkfifo pipe; mkdir shut; echo x >shut/file"""


def make_files_to_change(project):
    make_tree(project, "text", "emptied", "gone", "tree/deep/file", "renamed", "folder/file", "script", "tool",
              "link -> text", "was-link -> text", "was-file", "becomes-folder", "becomes-file/file", "again/old",
              "again/same", "untouched", "long", "old-binary")
    sh("seq 300 >long; chmod +x tool; head -c 999 /dev/urandom >old-binary", cwd=project, **as_user("dev"))
    return project


@pytest.mark.parametrize("repository", [True, False])
def test_the_patch_makes_the_same_tree(caller, work, repository):
    project = make_files_to_change(work / "project")
    sh("git init -q; git add .; git commit -qm old" if repository else ":", cwd=project, **as_user("dev"))
    before = snapshot(project)
    ending = "git add text; git commit -qm new" if repository else ":"
    result = run(f"set -e; {CHANGES}; {ending}; tar -c --exclude=.git . | base64; chmod 0 shut/file shut; exit 3", "-q",
                 "--ephemeral",
                 "--export", "../changes.patch", cwd=project, caller=caller)
    assert (result.returncode, result.stderr) == (3, "") and snapshot(project) == before
    assert (work / "changes.patch").stat().st_uid == 1000
    sh("mkdir expected; base64 -d | tar -xC expected", cwd=work, input=result.stdout)
    patch = (work / "changes.patch").read_bytes()
    assert b"untouched" not in patch and b"\x1b" not in patch and b"\n 200\n" not in patch
    sh("git apply --whitespace=nowarn ../changes.patch", cwd=project, **as_user("dev"))
    assert snapshot(project) == snapshot(work / "expected")


def test_export_from_a_subdirectory_after_the_time_limit(work):
    make_tree(work, "sub/file", "top")
    sh("git init -q", cwd=work, **as_user("dev"))
    result = run("echo >>file; echo >>../top; sleep 1000", "--ephemeral", "--time", f"{2 + isolation.START_SECONDS}s",
                 "--export", work / "patch", cwd=work / "sub")
    sh("git apply patch", cwd=work, **as_user("dev"))
    assert result.returncode == 124 and ((work / "sub/file").read_text(), (work / "top").read_text()) == ("sub/file\n",
                                                                                                          "top\n")


def test_changes_are_kept_if_the_export_cannot_be_written(work):
    make_tree(work, "planted -> /home/dev/victim")
    for target in "/no/such/place", "planted":
        result = run("echo kept >file", "--ephemeral", "--export", target, cwd=work)
        fallback = re.search(r"cannot write .*; the changes are kept in (\S+)", result.stderr)[1]
        assert "+kept" in calls.read(fallback) and not os.path.exists("/home/dev/victim")
    refused = run("touch started", "--export", "patch", cwd=work)
    assert refused.returncode == 125 and "add --ephemeral" in refused.stderr


def test_changes_are_kept_if_nobody_reads_the_messages(work):
    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run([*run_command("--ephemeral", "--export", "/no/such/place"), "sh", "-c",
                             "printf $CORDON_SANDBOX; echo kept >file"], cwd=work, text=True,
                            stdout=subprocess.PIPE, stderr=writer)
    os.close(writer)
    assert "+kept" in calls.read(f"/var/tmp/cordon-{result.stdout}.patch")


@pytest.mark.long
def test_an_export_that_is_cut_short_leaves_no_part_of_a_patch(work):
    def export(*fault):
        with subprocess.Popen([*run_command("--ephemeral", "--export", "patch"), "bash", "-c",
                               "printf '%s\\n' {1..9999} >file; echo; read"], cwd=work, text=True,
                              stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            process.stdout.readline()
            with subprocess.Popen(["strace", "-fo", "/dev/null", "-P", work / "patch", *fault, "-p", str(process.pid)],
                                  stderr=subprocess.PIPE) as tracer:
                assert b"attached" in tracer.stderr.readline()
                errors = process.communicate("\n")[1]
                tracer.communicate()
        return isolation.without_warning(errors)

    for fault in [], ["-e", "inject=write:signal=HUP:when=2"]:
        assert export(*fault) == "" and calls.read(work / "patch").startswith("diff ")
        assert (work / "patch").read_text().endswith("+9999\n")
    assert "cut short, so patch is left empty" in export("-e", "inject=write:signal=INT:when=2")
    assert calls.read(work / "patch") == ""


def test_a_run_ends_if_nothing_watches_its_size(caller, work):
    with Sandbox({"files": {"write": ["."]}}, "--ephemeral", cwd=work, caller=caller,
                 stderr=subprocess.PIPE) as sandbox:
        wait_for(lambda: execute("pkill", "-KILL", "cordon-watchdog").returncode == 0, "the watchdog")
        # The others are in a tmpfs, which has a size.
        if caller and KERNEL < (6, 6):
            assert sandbox.process.wait(60) == 137
            assert b"the watchdog that keeps the limits has died" in sandbox.process.stderr.read()
        else:
            sandbox.allows(lambda: calls.write("file"))


def test_export_when_run_is_killed(work):
    sandbox = Sandbox(None, "--ephemeral", "--export", "patch", cwd=work)
    sandbox.allows(lambda: calls.write("file", "unsaved\n"))
    sandbox.process.kill()
    wait_for(lambda: not BACKEND.sandbox_ids(), "the watchdog")
    assert os.listdir(work) == ["patch"] and "+unsaved" in calls.read(work / "patch")
    sandbox.close()


@pytest.mark.needs("cgroup_limits")
def test_the_size_is_capped(caller, work):
    result = run("head -c 60M /dev/zero >big && sleep 1000", "--ephemeral", "--memory", "80M", cwd=work, caller=caller)
    assert result.returncode != 0 and [event["detail"] for event in result.events if event["op"] == "limit"] == ["size"]
    assert "may take half of its memory" in result.stderr and os.listdir(work) == []


def test_a_mount_beneath_a_writable_path(caller, work):
    make_tree(work, "disk/")
    sh("mount -t tmpfs none disk; echo old >disk/file", cwd=work)
    result = run("echo new >>disk/file; cat disk/file", "--ephemeral", "--export", "/dev/stdout", cwd=work,
                 caller=caller,
                 user="dev" if caller else "root")
    content = calls.read(work / "disk/file")
    sh("umount disk", cwd=work)
    assert content == "old\n"
    if caller:
        assert result.returncode == 125 and "nothing may be mounted beneath it" in result.stderr
    else:
        assert result.stdout.startswith("old\nnew\ndiff --git a/disk/file b/disk/file\n"), result.stderr


@pytest.mark.needs("root_caller")
def test_start_up_does_not_look_at_the_tree(work):
    """Outside a repository, the top two levels are searched for repositories to lock."""
    def calls_made():
        sh("strace -fco ../count -e trace=%file,getdents64 cordon run --user dev --ephemeral -- true",
           cwd=work / "project")
        return calls.read(work / "count").splitlines()[-1].split()[3]

    make_tree(work, "project/src/lib/")
    calls_made()
    few = calls_made()
    make_tree(work / "project/src/lib", *[f"{folder}/{name}" for folder in range(20) for name in range(20)])
    assert abs(int(calls_made()) - int(few)) < 15


def test_what_the_host_makes_meanwhile_is_no_deletion(work):
    with Sandbox(None, "--ephemeral", "--export", "patch", cwd=work) as sandbox:
        assert sandbox.errno(lambda: calls.read("later")) == ENOENT
        sandbox.allows(lambda: calls.write("own"))
        make_tree(work, "later")
    assert "own" in calls.read(work / "patch") and "later" not in calls.read(work / "patch")
