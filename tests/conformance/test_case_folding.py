"""Directories that ignore case, and denied entries that are symbolic links."""

import os
import pathlib
from errno import EACCES, ENOENT

import pytest

import calls
import isolation
from backend import BACKEND
from harness import Sandbox, cordon, make_tree, policy_file, run, sh

RULES = {"files": {"write": ["."], "readonly": ["hooks", "Later"],
                   "deny": ["secret", "Keys/Private.key", "long-secret-name", "**/*.Pem", "**/*ticket*", "**/*Test*"],
                   "except": ["secret/README"]}}
FILES = ["secret/key", "secret/README", "Keys/Private.key", "Keys/public.key", "keep", "long-secret-name", "a/b.Pem",
         "a/the-ticket", "a/aTest", "hooks/file", "Straße", "src/Äpfel"]
MOUNTS = {
    "vfat": "busybox mkdosfs $DISK >/dev/null; modprobe -a vfat nls_cp437 nls_ascii nls_utf8"
            "; mount -o loop,uid=1000,gid=1000,utf8 $DISK $ROOT; mkdir $ROOT/project",
    "ext4": "mkfs.ext4 -q -O casefold $DISK; modprobe ext4; mount -o loop $DISK $ROOT"
            "; mkdir $ROOT/project; chattr +F $ROOT/project",
}


@pytest.fixture(scope="module", params=[pytest.param(name, marks=pytest.mark.needs("own_kernel")) for name in MOUNTS])
def sandbox(request):
    root = pathlib.Path("/folding") / request.param
    sh(f"ROOT={root} DISK=/tmp/folding; mkdir -p $ROOT; truncate -s 40M $DISK; modprobe loop; {MOUNTS[request.param]}"
       "; rm $DISK")
    with Sandbox(RULES, cwd=make_tree(root / "project", *FILES)) as running:
        running.filesystem = request.param
        yield running
    sh(f"umount {root}")


def forget_spellings():
    """The kernel keeps the spelling that was looked up first."""
    sh("sync; echo 2 >/proc/sys/vm/drop_caches")


def test_every_spelling_is_refused(sandbox):
    aliases = {"vfat": ["secret./key", "LONG-S~1"],
               "ext4": ["\u017fecret/key", "\u212aeys/Private.key"]}[sandbox.filesystem]
    for name in ["SECRET/key", "sEcReT/KEY", "keys/private.KEY", "KEYS/PRIVATE.KEY", "A/B.PEM", "a/b.pem",
                 "a/THE-TICKET", "a/atest", "a/ATEST", *aliases]:
        forget_spellings()
        sandbox.refuses(lambda: calls.read(name), ENOENT, op="read")
        assert cordon("explain", "-p", policy_file(RULES), "read", name,
                      cwd=sandbox.cwd).stdout.startswith("deny"), name
    for change, op in [(lambda: calls.write("HOOKS/file", "hooks/file"), "write"),
                       (lambda: calls.write("Hooks/new"), "create"),
                       (lambda: (os.mkdir("later"), os.rmdir("later")), "create"),
                       (lambda: (os.rename("keep", "LATER"), os.rename("LATER", "keep")), "rename")]:
        forget_spellings()
        sandbox.refuses(change, EACCES, op=op)


def test_other_files_work_in_any_spelling(sandbox):
    for name in ["KEEP", "keys/PUBLIC.key", "SECRET/readme", "HOOKS/FILE", "SRC/Äpfel"]:
        forget_spellings()
        assert sandbox.allows(lambda: calls.read(name)).lower() == name.lower()
        assert cordon("explain", "-p", policy_file(RULES), "read", name, cwd=sandbox.cwd).returncode == 0
    sandbox.allows(lambda: calls.shell("mkdir -p New/Tree; echo x >new/tree/Settings.txt; mv NEW Old; rm -r OLD"))


def test_a_directory_that_the_sandbox_tells_to_ignore_case(sandbox):
    """What was remembered of the directory before must not count."""
    if sandbox.filesystem == "ext4" and not isolation.differs("Attributes"):
        plain = make_tree(sandbox.cwd.parent / "plain", "sub/")
        with Sandbox({"files": {"write": ["."], "readonly": ["sub/hooks"]}}, cwd=plain) as other:
            other.allows(lambda: calls.shell("touch sub/HOOKS; rm sub/HOOKS; chattr +F sub"))
            other.refuses(lambda: calls.write("sub/HOOKS"), EACCES, op="create")
    sandbox.refuses(lambda: calls.write("LATER"), EACCES, op="create", control=lambda: os.listdir())


def test_ls_lists_a_home_whose_denied_dotfiles_are_links(home, work):
    make_tree(home, "dotfiles/netrc", "dotfiles/ssh/key", "dotfiles/ssh/link -> key", ".netrc -> dotfiles/netrc",
              ".ssh -> dotfiles/ssh", ".aws -> nowhere")
    result = run("ls -la ~", cwd=work)
    assert (result.returncode, result.refusals) == (0, []) and ".netrc -> dotfiles/netrc" in result.stdout
    with Sandbox(cwd=work) as running:
        running.refuses(lambda: calls.read(home / ".netrc"), ENOENT, op="read")
        running.refuses(lambda: calls.read(home / "dotfiles/netrc"), ENOENT, op="read")
        if BACKEND.has("hidden_metadata"):
            running.refuses(lambda: os.readlink(home / "dotfiles/ssh/link"), ENOENT, op="read")
