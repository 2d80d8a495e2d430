"""Scratch directories: a sandbox changes only what it made there, and that goes when it ends."""

import os
import pathlib
import shutil
import subprocess
from errno import EACCES, EXDEV

import pytest

import calls
import isolation
from backend import BACKEND
from harness import Sandbox, cordon, make_tree, run, sh, wait_for

TEMPORARY_DIRECTORIES = ["/tmp", "/var/tmp", "/dev/shm"]


def listing():
    return {directory: sorted(os.listdir(directory)) for directory in TEMPORARY_DIRECTORIES}


def test_programs_that_hard_code_temporary_directories(caller, work):
    (work / "Makefile").write_text("all: a b\na b:\n\t@echo $@\n")
    (work / "job.py").write_text("""import ctypes, multiprocessing
assert ctypes.CDLL(None).tmpfile()
with multiprocessing.Lock(): pass""")
    before = listing()
    result = run("""set -e; unset TMPDIR; make -s -j2 -O | sort; python3 -S job.py
        for top in /tmp /var/tmp /dev/shm; do
            mkdir -p $top/fixed/deep; echo a >$top/fixed/deep/file; ln -s /etc $top/link; mkfifo $top/pipe
            echo b >>$top/fixed/deep/file; mv $top/fixed/deep/file $top/moved; ln $top/moved $top/fixed/hard
            cp -r /usr/share/base-files $top/fixed; chmod 0 $top/fixed/deep $top/moved $top/fixed
        done""", cwd=work, caller=caller)
    assert (result.returncode, result.stdout, result.stderr) == (0, "a\nb\n", "") and listing() == before


@pytest.fixture(params=["tmpfs", pytest.param("ext4", marks=pytest.mark.needs("own_kernel"))])
def scratch(request, work):
    directory = make_tree(work / "scratch")
    if request.param == "ext4":
        sh("modprobe -a loop ext4; truncate -s 8M image; mkfs.ext4 -q image; mount image scratch; chmod 1777 scratch",
           cwd=work)
    yield make_tree(directory, "theirs", "folder/file")
    if request.param == "ext4":
        sh("umount scratch", cwd=work)


def test_what_others_keep_there_stays_as_it_is(scratch, work):
    make_tree(scratch, "project/")
    policy = {"files": {"write": [scratch / "project", scratch / "kept"], "scratch": [scratch]}}
    with Sandbox(policy, cwd=scratch) as sandbox, Sandbox(policy, cwd=scratch) as neighbour:
        sandbox.allows(lambda: (calls.write("own"), os.mkdir("mine"), calls.write("mine/file"),
                                os.symlink("folder", "link")))
        make_tree(scratch, "mine/dropped")
        if os.path.ismount(scratch):
            sh("sync; echo 2 >/proc/sys/vm/drop_caches")
        sandbox.allows(lambda: (calls.write("own"), os.chmod("mine/file", 0o600)))
        for change, op in [(lambda: calls.write("theirs"), "write"), (lambda: calls.write("link/new"), "create"),
                           (lambda: os.chmod("folder", 0o755), "attr"), (lambda: calls.write("mine/dropped"), "write"),
                           (lambda: (os.link("theirs", "hard"), os.unlink("hard")), "link"),
                           (lambda: (calls.exchange("own", "theirs"), calls.exchange("own", "theirs")), "rename"),
                           (lambda: os.unlink("folder/file"), "remove"), (lambda: os.utime("."), "attr")]:
            if op != "rename" or not isolation.differs("System calls"):
                sandbox.refuses(change, EACCES, op=op)
        neighbour.refuses(lambda: calls.write("own"), EACCES, op="write")
        sandbox.refuses(lambda: (os.rename("mine", "project/out"), os.rename("project/out", "mine")),
                        EXDEV, control=os.getpid, op="rename")

        # The host reuses a name, and very likely the inode's number, after an attempt that failed.
        sandbox.allows(lambda: calls.write("reused"))
        os.unlink(scratch / "reused")
        assert sandbox.errno(lambda: os.mknod("reused", 0o20600, os.makedev(1, 3))) != 0
        make_tree(scratch, "reused")
        sandbox.refuses(lambda: calls.write("reused"), EACCES, op="write")
        sandbox.allows(lambda: (calls.write("draft"), os.rename("draft", "kept")))
    assert sorted(str(path.relative_to(scratch)) for path in scratch.rglob("*") if path.name != "lost+found") == [
        "folder", "folder/new", "kept", "mine", "mine/dropped", "project", "reused", "theirs"]


def test_a_project_under_tmp():
    project = make_tree(pathlib.Path("/tmp/project"), "file")
    result = run("echo new >new; mkdir tree; mv file /tmp/away; echo more >>/tmp/away; cp /tmp/away tree; "
                 "mv tree /tmp; mv /tmp/tree back", "-q", cwd=project)
    assert (result.returncode, result.stderr) == (0, "") and (project / "back/away").read_text() == "filemore\n"
    assert sorted(os.listdir(project)) == ["back", "new"] and not os.path.exists("/tmp/away")
    shutil.rmtree(project)


def test_it_is_cleared_when_run_is_killed(work):
    sandbox = Sandbox(cwd=work)
    sandbox.allows(lambda: calls.write("/tmp/left"))
    sandbox.process.kill()
    wait_for(lambda: not os.path.exists("/tmp/left") and not BACKEND.sandbox_ids(), "the watchdog")
    sandbox.close()


def test_audit_mode_clears_nothing_of_others(work):
    make_tree(pathlib.Path("/tmp/theirs"), "file")
    assert run("echo >>/tmp/theirs/file; touch /tmp/own", "--mode", "audit", cwd=work).returncode == 0
    assert os.path.exists("/tmp/theirs/file") and not os.path.exists("/tmp/own")
    subprocess.run(["rm", "-r", "/tmp/theirs"], check=True)


def test_explain_knows_scratch(work):
    assert cordon("explain", "write", "/tmp/new", cwd=work).stdout.startswith("allow\n")
    assert cordon("explain", "write", "/tmp", cwd=work).stdout.startswith("deny\n")
