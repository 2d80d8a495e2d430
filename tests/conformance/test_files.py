"""The rules about files, each with its control, on every kind of file system."""

import os
import pathlib
import socket
import stat
import struct
from errno import EACCES, ENOENT, ESTALE, EXDEV

import pytest

import calls
import isolation
from backend import BACKEND
from harness import REMOTE_NEEDS, Sandbox, cordon, empty, make_tree, policy_file, sh

RULES = {"files": {
    "write": ["rw"],
    "readonly": ["rw/locked", "rw/tool/hooks", "rw/later"],
    "deny": ["secret", "rw/vault", "rw/absent", "**/.env*", "secret/open/again", "rw/a/*/key"],
    "except": ["secret/known", "secret/*.pub", "secret/open", "**/.env.example", "secret/on/the/way"],
}}
TREE = ["plain", "directory/file", "secret/key", "secret/known", "secret/id.pub",
        "secret/sub/file", "secret/open/file", "secret/open/again", "secret/link -> ../plain",
        "rw/file", "rw/dir/file", "rw/locked/file", "rw/locked/dir/", "rw/vault/key",
        "rw/tool/hooks/file", "rw/.env", "rw/.env.example", "rw/door -> ../secret/key",
        "rw/a/b/key", "rw/holder/.env", "secret/on/the/way", "secret/on/beside"]
# gVisor keeps FIFOs to itself, and cannot exchange two files.
HAS_ALL_CALLS = not isolation.differs("System calls")

FILESYSTEMS = {
    "tmpfs": "mount -t tmpfs tmpfs $ROOT",
    "ext4": "mkfs.ext4 -q $DISK; mount -o loop $DISK $ROOT",
    "xfs": "mkfs.xfs -q $DISK; mount -o loop $DISK $ROOT",
    # Inode numbers repeat across subvolumes, and only one of these is mounted.
    "btrfs": """mkfs.btrfs -q $DISK; mount -o loop $DISK $ROOT
        btrfs -q subvolume create $ROOT/top; btrfs -q subvolume create $ROOT/top/project
        umount $ROOT; mount -o loop,subvol=top $DISK $ROOT""",
    "overlay-root": "",
}


@pytest.fixture(scope="module", params=[
    pytest.param(name, marks=[] if name == "tmpfs" else pytest.mark.needs("own_kernel")) for name in FILESYSTEMS])
def shared(request):
    root = pathlib.Path("/on") / request.param
    if request.param != "tmpfs":
        sh(f"modprobe -a loop crc32c; modprobe -q {request.param} || true")
    sh(f"""ROOT={root} DISK=/tmp/disk; mkdir -p $ROOT; truncate -s 320M $DISK
        {FILESYSTEMS[request.param]}
        rm $DISK""")
    with Sandbox(RULES, cwd=make_tree(root / "project")) as sandbox:
        sandbox.filesystem = request.param
        yield sandbox
    sh(f"! mountpoint -q {root} || umount {root}")


@pytest.fixture
def sandbox(shared):
    """The tree is made afresh under the running sandbox: rules hold for what comes later."""
    empty(shared.cwd)
    make_tree(shared.cwd, *TREE)
    return shared


READS = [
    (lambda: calls.read("secret/key"), "secret/key"),
    (lambda: calls.read("secret/sub/file"), "secret/sub/file"),
    (lambda: calls.read("secret/open/again"), "secret/open/again"),
    (lambda: calls.read("secret/open/../key"), "secret/key"),
    (lambda: calls.read("rw/door"), "secret/key"),
    (lambda: calls.read("rw/.env"), "rw/.env"),
    (lambda: calls.read("rw/a/b/key"), "rw/a/b/key"),
    (lambda: os.listdir("secret"), "secret"),
    (lambda: os.listdir("secret/on"), "secret/on"),
    *[(lambda: calls.read("secret/link"), "secret/link")] * (not isolation.differs("Links")),
    *[(lambda: calls.watch("secret"), "secret")] * (not isolation.differs("Changes by the host")),
]
METADATA_READS = [
    (lambda: os.stat("secret/key"), "secret/key"),
    (lambda: os.stat("secret/on/beside"), "secret/on/beside"),
    (lambda: os.readlink("secret/link"), "secret/link"),
    (lambda: os.listxattr("secret/key"), "secret/key"),
]


def test_denied_paths_seem_absent(sandbox):
    for function, path in READS + METADATA_READS * BACKEND.has("hidden_metadata"):
        sandbox.refuses(function, ENOENT, op="read", path=sandbox.cwd / path)


@pytest.mark.needs("own_kernel")
def test_verdicts_survive_dropped_caches(sandbox):
    for function, path in READS[:3]:
        sh("sync; echo 2 >/proc/sys/vm/drop_caches")
        sandbox.refuses(function, ENOENT, op="read", path=sandbox.cwd / path)
    sandbox.allows(lambda: calls.write("rw/dir/file"))


def test_exceptions_and_denied_entries_stay_visible(sandbox):
    for path in ["plain", "secret/known", "secret/id.pub", "secret/open/file", "rw/.env.example"]:
        assert sandbox.allows(lambda: calls.read(path)) == path
    assert stat.S_ISDIR(sandbox.allows(lambda: os.lstat("secret").st_mode))
    assert sandbox.allows(lambda: calls.read(os.path.realpath("secret/on/the/way", strict=True))) == "secret/on/the/way"
    assert ".env\n" in sandbox.allows(lambda: calls.shell("ls -la . rw/holder"))
    sandbox.refuses(lambda: calls.write("secret/known"), EACCES, op="write", rule="builtin:unlisted")


def changes(file, directory):
    """Every kind of change to a file, and in a directory, in an order in which each can work."""
    return [
        (lambda: calls.write(file), "write", file),
        (lambda: os.open(file, os.O_RDWR), "write", file),
        (lambda: os.open(file, 3), "write", file),
        (lambda: os.truncate(file, 1), "write", file),
        (lambda: os.chmod(file, 0o600), "attr", file),
        (lambda: os.chown(file, -1, 1000), "attr", file),
        (lambda: os.utime(file), "attr", file),
        (lambda: os.utime(file, (1, 1)), "attr", file),
        (lambda: calls.write(f"{directory}/new"), "create", f"{directory}/new"),
        (lambda: os.mkdir(f"{directory}/made"), "create", f"{directory}/made"),
        (lambda: os.rmdir(f"{directory}/made"), "remove", f"{directory}/made"),
        *[(lambda: os.mkfifo(f"{directory}/fifo"), "create", f"{directory}/fifo")] * HAS_ALL_CALLS,
        (lambda: os.symlink("x", f"{directory}/soft"), "create", f"{directory}/soft"),
        *[(lambda: socket.socket(socket.AF_UNIX).bind(f"{directory}/s"), "create", f"{directory}/s")] * HAS_ALL_CALLS,
        (lambda: os.link(file, f"{directory}/hard"), "link", file),
        (lambda: os.rename(f"{directory}/hard", f"{directory}/moved"), "rename",
         f"{directory}/hard"),
        (lambda: os.unlink(file), "remove", file),
    ]


def test_every_change_is_refused(sandbox):
    for file, directory in [("plain", "directory"), ("rw/locked/file", "rw/locked"),
                            ("rw/vault/key", "rw/vault")]:
        for function, op, path in changes(file, directory):
            sandbox.refuses(function, EACCES, op=op, path=sandbox.cwd / path)


def test_every_change_works_where_allowed(sandbox):
    for function, _, _ in changes("rw/file", "rw/dir"):
        sandbox.allows(function)
    assert set(os.listdir(sandbox.cwd / "rw/dir")) == {"file", "moved", "new", "soft", *["fifo", "s"] * HAS_ALL_CALLS}


def test_changes_through_a_descriptor_that_only_reads(sandbox):
    for function, op in [(lambda: os.open("plain", os.O_RDONLY | os.O_TRUNC), "write"),
                         (lambda: os.fchmod(os.open("plain", os.O_RDONLY), 0o600), "attr"),
                         (lambda: os.utime(os.open("plain", os.O_RDONLY)), "attr")]:
        sandbox.refuses(function, EACCES, op=op, path=sandbox.cwd / "plain")


def test_flags(sandbox):
    sandbox.refuses(lambda: calls.set_attribute_flag("plain"), EACCES, op="attr", path=sandbox.cwd / "plain")
    if BACKEND.has("every_call"):
        sandbox.refuses(lambda: calls.probe("setflags32", "plain"), EACCES, op="attr", path=sandbox.cwd / "plain")
    sandbox.allows(lambda: calls.set_attribute_flag("rw/file"))


ACL = struct.pack("<I" + "HHi" * 5, 2, 1, 6, -1, 2, 4, 1001, 4, 4, -1, 16, 4, -1, 32, 4, -1)


def test_extended_attributes_and_acls(sandbox):
    attributes = {"system.posix_acl_access": ACL}
    if sandbox.filesystem not in ("tmpfs", "overlay-root"):  # user.* came to tmpfs in 6.6
        attributes["user.note"] = b"text"
    for name, value in attributes.items():
        sandbox.refuses(lambda: os.setxattr("secret/key", name, value), EACCES, op="attr")
        sandbox.refuses(lambda: os.getxattr("secret/key", name), ENOENT, op="read")
        sandbox.refuses(lambda: os.removexattr("secret/key", name), EACCES, op="attr")
        sandbox.allows(lambda: (os.setxattr("rw/file", name, value), os.getxattr("rw/file", name),
                                os.removexattr("rw/file", name)))


def test_paths_that_do_not_exist_yet(sandbox):
    before = sorted(os.listdir(sandbox.cwd / "rw"))
    assert sandbox.errno(lambda: calls.write("rw/absent")) == EACCES
    assert sorted(os.listdir(sandbox.cwd / "rw")) == before
    sandbox.refuses(lambda: os.mkdir("rw/later"), EACCES, op="create", path=sandbox.cwd / "rw/later")
    sandbox.refuses(lambda: calls.write("rw/absent"), EACCES, op="create")
    sandbox.refuses(lambda: calls.read("rw/absent"), ENOENT, op="read")
    os.rename(sandbox.cwd / "rw/file", sandbox.cwd / "rw/absent")
    sandbox.refuses(lambda: calls.read("rw/absent"), ENOENT, op="read")
    sandbox.refuses(lambda: calls.write("rw/dir/.env.new"), EACCES, op="create")


def test_renames_and_links_are_checked_at_both_ends(sandbox):
    for move, op, source, target in [
        (os.link, "link", "secret/key", "rw/copy"),
        (os.link, "link", "plain", "rw/alias"),
        (os.link, "link", "rw/file", "rw/locked/in"),
        *[(calls.exchange, "rename", "rw/file", "rw/locked/file"),
          (calls.exchange, "rename", "rw/vault/key", "rw/file")] * HAS_ALL_CALLS,
        (os.rename, "rename", "rw/.env", "rw/out"),
        (os.rename, "rename", "rw/dir/file", "rw/locked/file"),
        (os.rename, "rename", "rw/vault", "rw/opened"),
        (os.rename, "rename", "rw/file", "rw/.env.production"),
    ]:
        sandbox.refuses(lambda: move(source, target), EACCES, op=op, path=sandbox.cwd / source,
                        new_path=sandbox.cwd / target)


def test_directories_that_rules_reach_into_are_copied(sandbox):
    sandbox.refuses(lambda: os.rename("rw/tool", "rw/free"), EXDEV, op="rename", rule="builtin:move")
    sandbox.refuses(lambda: os.rename("rw/free", "rw/tool"), EXDEV, op="rename")
    if not HAS_ALL_CALLS:
        os.rename(sandbox.cwd / "rw/a/b", sandbox.cwd / "rw/aside")
    sandbox.refuses(lambda: (calls.exchange if HAS_ALL_CALLS else os.rename)("rw/dir", "rw/a/b"), EXDEV, op="rename")
    sandbox.call(lambda: calls.shell("mv rw/a/b rw/out && mv rw/out rw/a/c"))
    assert (sandbox.cwd / "rw/a/c/file").read_text() == "rw/dir/file"


def test_moves_that_change_no_verdict_work(sandbox):
    def replace(source, target):
        os.unlink(target)
        os.rename(source, target)

    sandbox.allows(lambda: (os.link("rw/file", "rw/dir/hard"), os.rename("rw/a/b", "rw/a/c"),
                            os.rename("rw/holder", "rw/dir/holder"),
                            (calls.exchange if HAS_ALL_CALLS else replace)("rw/dir", "rw/file")))
    sandbox.refuses(lambda: calls.read("rw/file/holder/.env"), ENOENT, op="read")
    sandbox.refuses(lambda: calls.read("rw/a/c/key"), ENOENT, op="read")


def test_no_link_at_a_directory_that_a_rule_spells_out(sandbox):
    sh(f"rm -r {sandbox.cwd}/rw/tool")
    sandbox.allows(lambda: (os.symlink("dir", "rw/soft"), os.symlink("b", "rw/a/any")))
    for function, op in [(lambda: os.symlink("dir", "rw/tool"), "create"),
                         (lambda: os.link("rw/soft", "rw/tool", follow_symlinks=False), "link"),
                         (lambda: os.rename("rw/soft", "rw/tool"), "rename")]:
        sandbox.refuses(function, EACCES, op=op, rule="builtin:symlink")
        os.unlink(sandbox.cwd / "rw/tool")
    sandbox.allows(lambda: os.mkdir("rw/tool"))


def test_unlinked_and_nameless_files(sandbox):
    def reopen_after_unlink(path):
        sandbox.call(lambda: calls.kept.update(fd=os.open(path, os.O_PATH)), keep=True)
        os.unlink(sandbox.cwd / path)
        return lambda: calls.read(f"/proc/self/fd/{calls.kept['fd']}")

    def in_the_open():
        fd = os.open("secret/sub/file", os.O_PATH)
        os.unlink("secret/sub/file")
        return calls.read(f"/proc/self/fd/{fd}")

    if isolation.differs("Paths"):
        assert sandbox.errno(reopen_after_unlink("secret/key")) == ESTALE
        return
    if isolation.differs("Lookups"):
        sandbox.refuses(lambda: os.open("secret/key", os.O_PATH), ENOENT, path=sandbox.cwd / "secret/key")
    else:
        sandbox.refuses(reopen_after_unlink("secret/key"), ENOENT, in_the_open, path=sandbox.cwd / "secret/key")
    assert sandbox.allows(reopen_after_unlink("plain")) == "plain"
    sandbox.call(lambda: os.close(calls.kept["fd"]), keep=True)
    # O_TMPFILE came to overlayfs in 6.10.
    if sandbox.filesystem != "overlay-root" and not isolation.differs("Attributes"):
        sandbox.refuses(lambda: os.open("directory", os.O_TMPFILE | os.O_RDWR), EACCES, op="write")
        sandbox.allows(lambda: os.link(f"/proc/self/fd/{os.open('rw', os.O_TMPFILE | os.O_RDWR)}",
                                       "rw/named", src_dir_fd=0, follow_symlinks=True))


def test_execution_is_denied_too(sandbox):
    sh(f"cd {sandbox.cwd}; cp /usr/bin/true secret/program; cp /usr/bin/true rw/program")
    sandbox.refuses(lambda: calls.in_child(lambda: os.execv("secret/program", ["program"])), ENOENT,
                    op="exec", path=sandbox.cwd / "secret/program")
    with Sandbox(RULES, cwd=sandbox.cwd) as later:
        later.call(lambda: calls.in_child(lambda: os.execv("rw/program", ["program"])))
        if not isolation.differs("Actor"):
            later.logs(verdict="allow", op="exec", path=sandbox.cwd / "rw/program", detail="rw/program")


@pytest.mark.needs("own_kernel")
def test_btrfs_snapshots_cannot_copy_a_denied_file(work):
    sh(f"""truncate -s 200M /tmp/disk; mkfs.btrfs -q /tmp/disk; modprobe -a loop btrfs
        mount -o loop /tmp/disk {work}; rm /tmp/disk; btrfs -q subvolume create {work}/volume""")
    make_tree(work, "volume/key")

    def snapshot():
        request = struct.pack("q4088s", os.open("volume", os.O_RDONLY), b"copy")
        calls.fcntl.ioctl(os.open(".", os.O_RDONLY), 0x50009401, bytearray(request))

    with Sandbox({"files": {"write": ["."], "deny": ["volume/key"]}}, cwd=work) as sandbox:
        sandbox.refuses(snapshot, EACCES, op="attr", rule="builtin:mount")
    sh(f"umount {work}")


def test_a_read_list_hides_the_rest(work):
    make_tree(work, "in/file", "out/file", "rw/file")
    with Sandbox({"files": {"read": [*REMOTE_NEEDS, "in"], "write": ["rw"]}}, cwd=work) as sandbox:
        sandbox.allows(lambda: (calls.read("in/file"), calls.read("rw/file"), os.stat("."),
                                calls.read("/proc/self/status"), calls.read("/dev/null")))
        sandbox.refuses(lambda: calls.read("out/file"), ENOENT, op="read", rule="builtin:unlisted")
        sandbox.refuses(lambda: os.listdir("."), ENOENT, op="read", path=work)
        if not isolation.differs("Processes"):
            sandbox.refuses(lambda: calls.read("/proc/1/status"), ENOENT, op="read")


def descend(name, depth, make=False):
    for _ in range(depth):
        if make:
            os.mkdir(name)
        os.chdir(name)


@pytest.mark.needs("long_paths")
def test_long_names_and_long_paths(work):
    name = "n" * 255
    rules = {"files": {"write": ["."], "deny": ["**/key", f"{name}/{name[:-1]}x"]}}
    with Sandbox(rules, cwd=work) as sandbox:
        sandbox.allows(lambda: (descend(name, 40, True), calls.write("file"), calls.read("file")))
        sandbox.refuses(lambda: os.mkdir(f"{name}/{name[:-1]}x"), EACCES, op="create")
        event = sandbox.refuses(lambda: (descend(name, 40), calls.write("key")), EACCES, op="create")
        assert event["path"].startswith(".../n") and event["path"].endswith("n/key")
        sandbox.refuses(lambda: (descend(name, 40), calls.read("key")), ENOENT, op="read")


def test_too_deep_to_check_is_refused(work):
    rules = {"files": {"write": ["."]}}
    with Sandbox(rules, cwd=work) as sandbox:
        sandbox.control(lambda: (descend("d", 2100, True), calls.write("file")))
        sandbox.allows(lambda: (descend("d", 370), calls.write("file")))
        if not isolation.differs("Paths"):
            sandbox.refuses(lambda: (descend("d", 2100), calls.read("file")), ENOENT, rule="builtin:unplaced")
        sandbox.refuses(lambda: (descend("d", 400), calls.write("new")), EACCES,
                        rule="builtin:unplaced")
    explained = cordon("explain", "-p", policy_file(rules), "write", "d/" * 400 + "x", cwd=work)
    assert explained.stdout == "deny\nbuiltin:unplaced\n"
