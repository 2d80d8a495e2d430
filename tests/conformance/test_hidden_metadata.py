"""--hide-metadata, with which every back end hides what lies beneath a denied directory from stat() and its kin."""

import ctypes
import os
from errno import ENOENT

import pytest

import calls
import remote
from harness import Sandbox, make_tree
from projects import repository, works


@pytest.fixture
def sandbox(work):
    make_tree(work, "vault/key", "vault/link -> key", "plain", "link -> plain", "way-in -> vault/key", "a/b/secret")
    with Sandbox({"hide_metadata": True, "files": {"read": ["/"], "write": ["."], "deny": ["vault", "**/b"]}},
                 cwd=work) as running:
        yield running


def size_by_statx(path):
    status = (ctypes.c_uint64 * 32)()
    if calls.libc.statx(-100, os.fsencode(path), 0, 0x7ff, status) < 0:
        raise OSError(ctypes.get_errno(), "statx")
    return status[5]


def test_nothing_is_shown(sandbox):
    def stat_from_the_descriptor_for_checked_writes():
        os.stat("vault/key", dir_fd=os.dup2(os.open(".", os.O_PATH), 1001))

    for function, path in [(lambda: os.stat("vault/key"), "vault/key"),
                           (lambda: os.stat("way-in"), "vault/key"),
                           (lambda: os.lstat("a/b/secret"), "a/b/secret"),
                           (lambda: size_by_statx("vault/key"), "vault/key"),
                           (lambda: os.fstat(os.open("vault/key", os.O_PATH)), "vault/key"),
                           (lambda: os.stat(f"/proc/self/fd/{os.open('vault/key', os.O_PATH)}"), "vault/key"),
                           (stat_from_the_descriptor_for_checked_writes, "vault/key"),
                           (lambda: os.readlink("vault/link"), "vault/link"),
                           (lambda: os.listxattr("vault/key"), "vault/key")]:
        sandbox.refuses(function, ENOENT, op="read", path=sandbox.cwd / path)


def test_all_else_is_as_outside(sandbox):
    def look():
        reader, _ = os.pipe()
        return [remote.outcome(each) for each in [
            lambda: tuple(os.stat("link")), lambda: os.lstat("link").st_size, lambda: tuple(os.stat("vault")),
            lambda: size_by_statx("plain"),
            lambda: os.fstat(reader).st_mode, lambda: os.fstat(999), lambda: os.stat(""),
            lambda: os.stat("plain/x"), lambda: os.stat("missing"), lambda: os.stat("/proc/1/fd").st_mode,
            lambda: os.readlink(""),
            lambda: os.readlink("link"), lambda: os.readlink("plain"), lambda: os.readlink("/proc/self/cwd"),
            lambda: os.readlink("/proc/self") == str(os.getpid()), lambda: os.readlink(f"/dev/fd/{reader}")[:5],
            lambda: os.listxattr("plain"), lambda: os.listxattr("link", follow_symlinks=False)]]

    assert sandbox.allows(look) == sandbox.control(look)


@pytest.mark.long
def test_real_work(unprivileged_runs, work, home):
    repository(work, {"main.c": "int main(void) { return 0; }\n"})
    result = works("make -s main; ./main; ls -lR . >/dev/null; git add main; git commit -qm built; git status -s; "
                   "python3 -c 'import json'; node -e 1; ps ax >/dev/null; "
                   "git remote add origin /nowhere; git remote", work, "--hide-metadata")
    assert result.stdout == "origin\n"
