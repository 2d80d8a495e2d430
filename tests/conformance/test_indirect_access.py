"""Indirect ways to a denied file, and mounts inside and outside the sandbox, as a user and as uid 0."""

import ctypes
import fcntl
import mmap
import os
import pathlib
import resource
import signal
import socket
import struct
from errno import EACCES, ENOENT, ENOSYS, ENOTSUP, ENOTTY, EPERM

import pytest

import calls
import isolation
from backend import BACKEND
from harness import Sandbox, Unconfined, cordon, empty, make_tree, policy_file, serial, sh
from shared_fixtures import USERS

RULES = {"files": {"write": ["rw"], "readonly": ["rw/locked"], "deny": ["secret", "**/*.key"]}}


@pytest.fixture(scope="module", params=USERS)
def shared(request):
    root = make_tree(pathlib.Path(f"/work/{next(serial)}"),
                     user=request.param)
    with Sandbox(RULES, user=request.param, cwd=root) as sandbox:
        yield sandbox


@pytest.fixture
def sandbox(shared):
    make_tree(shared.cwd, "plain", "secret/id", "secret/sub/", "rw/file", "rw/locked/file", "rw/mnt/",
              "elsewhere/", user=shared.user)
    yield shared
    sh(f"findmnt -rno TARGET | grep ^{shared.cwd}/ | tac | xargs -r umount")
    empty(shared.cwd)


def hides_secret(sandbox, function, **options):
    return sandbox.refuses(function, ENOENT, op="read", path=sandbox.cwd / "secret/id", **options)


def test_through_proc_and_descriptors(sandbox):
    secret = sandbox.cwd / "secret/id"
    how = struct.pack("QQQ", os.O_RDONLY, 0, 0x10)  # RESOLVE_IN_ROOT
    for function in [
        lambda: calls.read(f"/proc/self/root{secret}"),
        lambda: (os.chdir("secret"), calls.read("/proc/self/cwd/id")),
        lambda: calls.read(f"/proc/self/fd/{os.open('secret/id', os.O_PATH)}"),
        lambda: calls.read("id", dir_fd=os.open("secret", os.O_PATH)),
    ]:
        hides_secret(sandbox, function)
    if BACKEND.has("every_call"):
        hides_secret(sandbox, lambda: calls.syscall("openat2", os.open("secret", os.O_PATH), "/id", how, len(how)))
        hides_secret(sandbox, lambda: calls.probe("open32", "secret/id"))
        sandbox.allows(lambda: calls.probe("open32", "plain"))
    if BACKEND.has("hidden_metadata"):
        hides_secret(sandbox, lambda: os.fstat(os.open("secret/id", os.O_PATH)))
    if BACKEND.has("io_uring"):
        hides_secret(sandbox, lambda: calls.probe("uring-open", "secret/id"))
        sandbox.allows(lambda: (calls.probe("uring-open", "plain"), calls.probe("uring-unlink", "rw/file")))
        sandbox.refuses(lambda: calls.probe("uring-unlink", "plain"), EACCES, op="remove")
    sandbox.refuses(lambda: calls.write(f"/proc/self/fd/{os.open('rw/locked/file', os.O_RDONLY)}"),
                    EACCES, op="write")


def test_through_the_proc_of_an_outside_process(sandbox):
    with Sandbox({"files": {"write": ["/"]}}, user=sandbox.user, cwd=sandbox.cwd) as other:
        fd = other.call(lambda: os.open("secret/id", os.O_RDONLY), keep=True)
        pid = other.pid
        for name in [f"fd/{fd}", "cwd/plain", "root/etc/hosts", "environ", "maps"]:
            sandbox.refuses(lambda: calls.read(f"/proc/{pid}/{name}"), EACCES, op="ptrace",
                            target_pid=pid)
        mapping = os.listdir(f"/proc/{pid}/map_files")[0]
        assert sandbox.errno(lambda: os.readlink(f"/proc/{pid}/map_files/{mapping}")) == EACCES
        if BACKEND.has("hidden_metadata"):
            sandbox.refuses(lambda: os.readlink(f"/proc/{pid}/map_files/{mapping}"), EACCES, op="ptrace")


def test_mapping_gives_no_more_than_the_descriptor(sandbox):
    def map_for_writing(mode):
        mmap.mmap(os.open("plain", mode), 0)[:1] = b"X"

    sandbox.refuses(lambda: map_for_writing(os.O_RDWR), EACCES, op="write")
    assert sandbox.errno(lambda: map_for_writing(os.O_RDONLY)) == EACCES
    assert sandbox.allows(lambda: mmap.mmap(os.open("plain", os.O_RDONLY), 0, prot=mmap.PROT_READ)[1:]) \
        == b"lain"


@pytest.mark.needs("every_call")
def test_fanotify(sandbox):
    def mark(path):
        calls.syscall("fanotify_mark", calls.syscall("fanotify_init", 0x200, 0), 1, 0x20,
                      calls.AT_FDCWD, path)

    hides_secret(sandbox, lambda: mark("secret/id"))
    sandbox.allows(lambda: (mark("plain"), calls.watch("rw")))


def test_what_takes_a_capability(sandbox):
    """The kernel's own check refuses these before any hook, so there is no event."""
    def by_handle():
        handle = ctypes.create_string_buffer(struct.pack("Ii", 128, 0), 136)
        calls.syscall("name_to_handle_at", calls.AT_FDCWD, secret_path, handle,
                      ctypes.byref(ctypes.c_int()), 0)
        calls.syscall("open_by_handle_at", os.open("/work", os.O_RDONLY), handle, os.O_RDONLY)

    secret_path, node = sandbox.cwd / "secret/id", sandbox.cwd / "rw/disk"
    for function in [by_handle, lambda: os.mknod(node, 0o60600, os.makedev(7, 0)),
                     lambda: (calls.syscall("unshare", calls.NEWNS), calls.bind("/usr", "/home"))]:
        is_lacking = function is by_handle and isolation.differs("System calls")
        assert sandbox.errno(function) == (ENOTSUP if is_lacking else EPERM)
        Unconfined.named("root").call(function)


@pytest.mark.needs("every_call")
def test_core_dumps_obey_the_rules(sandbox):
    def dump_core_in(directory):
        os.chdir(directory)
        if not (child := os.fork()):
            resource.setrlimit(resource.RLIMIT_CORE, (1 << 20, 1 << 20))
            os.execv("/bin/sh", ["sh", "-c", "kill -ABRT $$"])
        status = os.waitpid(child, 0)[1]
        assert os.WTERMSIG(status) == signal.SIGABRT
        os.stat("core")

    sandbox.refuses(lambda: dump_core_in("elsewhere"), ENOENT, op="create",
                    path=sandbox.cwd / "elsewhere/core")
    sandbox.allows(lambda: dump_core_in("rw"))


def inside(*steps, flags=calls.NEWNS):
    def run():
        calls.enter_namespaces(flags)
        return [step() for step in steps][-1]
    return run


def clone_tree(source, target):
    tree = calls.syscall("open_tree", calls.AT_FDCWD, source, 1)
    calls.syscall("move_mount", tree, "", calls.AT_FDCWD, target, 4)


@pytest.mark.needs("nested_mounts")
def test_rules_hold_through_the_sandboxs_binds(sandbox):
    for bind in calls.bind, clone_tree:
        hides_secret(sandbox, inside(lambda: bind("secret", "rw/mnt"), lambda: calls.read("rw/mnt/id")))
        hides_secret(sandbox, inside(lambda: bind("secret/id", "rw/file"), lambda: calls.read("rw/file")))
        sandbox.refuses(inside(lambda: bind("rw/locked", "rw/mnt"), lambda: calls.write("rw/mnt/file")),
                        EACCES, op="write", path=sandbox.cwd / "rw/locked/file")
        sandbox.allows(inside(lambda: bind("rw", "elsewhere"), lambda: calls.write("elsewhere/file")))
    hides_secret(sandbox, inside(
        lambda: calls.read("id", dir_fd=calls.syscall("open_tree", calls.AT_FDCWD, "secret", 1))))


def pivot():
    here = os.getcwd()
    calls.bind(here, here)
    os.chdir(here)
    calls.syscall("pivot_root", ".", "elsewhere")


@pytest.mark.needs("nested_mounts")
def test_rules_hold_under_a_new_root(sandbox):
    for reroot in pivot, lambda: os.chroot("."):
        hides_secret(sandbox, inside(reroot, lambda: calls.read("/secret/id")))
        sandbox.allows(inside(reroot, lambda: calls.write("/rw/file")))


@pytest.mark.needs("nested_mounts")
def test_own_file_systems_are_usable(sandbox):
    if sandbox.user == "root":  # with no uid mapping it can mount them, but can own no file there
        sandbox.allows(inside(lambda: calls.mount("none", "elsewhere", "tmpfs")))
        return
    for mount in lambda kind, at: calls.mount("none", at, kind), calls.mount_anew:
        sandbox.allows(inside(lambda: mount("tmpfs", "secret"), lambda: calls.write("secret/a.key"),
                              lambda: calls.read("secret/a.key")))
        sandbox.allows(inside(lambda: mount("devpts", "elsewhere"), lambda: os.chmod("elsewhere/ptmx", 0o666),
                              lambda: os.open("elsewhere/ptmx", os.O_RDWR)))


@pytest.mark.needs("nested_mounts")
def test_own_proc_counts_as_the_hosts(sandbox):
    def in_new_proc(function):
        return inside(lambda: calls.in_child(lambda: (calls.mount("none", "elsewhere", "proc"),
                                                      function())), flags=calls.NEWNS | calls.NEWPID)

    sandbox.allows(in_new_proc(lambda: (calls.read("elsewhere/1/status"), calls.read("elsewhere/meminfo"))))
    with Sandbox({"files": {"deny": ["/proc/meminfo"]}}, user=sandbox.user, cwd=sandbox.cwd) as strict:
        strict.refuses(in_new_proc(lambda: calls.read("elsewhere/meminfo")), ENOENT, op="read")


@pytest.mark.needs("nested_mounts", "own_kernel")
def test_mounts_that_cannot_be_checked_are_refused(sandbox):
    def as_control(mount):
        """Unconfined, uid 0 needs no user namespace, and could use none without a mapping."""
        if sandbox.user == "root":
            return lambda: (calls.syscall("unshare", calls.NEWNS), mount())
        return inside(mount)

    layers = dict(lowerdir="secret", upperdir="rw/up", workdir="rw/locked")
    options = ",".join(f"{key}={value}" for key, value in layers.items())
    for mount in [lambda: calls.mount("none", "rw/mnt", "overlay", 0, options),
                  lambda: calls.mount_anew("overlay", "rw/mnt", **layers)]:
        make_tree(sandbox.cwd, "rw/up/", "rw/locked/work/precious", user=sandbox.user)
        # Setting an overlay up empties its work directory, so a late refusal would be too late.
        assert sandbox.errno(inside(mount)) == EPERM
        assert (sandbox.cwd / "rw/locked/work/precious").exists()
        sandbox.refuses(inside(mount), EPERM, as_control(mount), op="mount", detail="overlay")
    sandbox.refuses(inside(lambda: calls.mount_anew("cgroup2", "rw/mnt"), flags=calls.NEWNS | 0x2000000),
                    EPERM, op="mount", detail="cgroup2")

    assert sandbox.errno(lambda: calls.mount("none", "rw/mnt", "debugfs")) == EPERM
    sandbox.logs(verdict="deny", op="mount", detail="debugfs")
    calls.mount("none", sandbox.cwd / "rw/mnt", "debugfs")


def explain(sandbox, action, path):
    return cordon("explain", "-p", policy_file(RULES), action, path, cwd=sandbox.cwd).stdout.split()[0]


def test_host_mounts_are_checked_by_where_they_are(sandbox):
    sh("""mount -t tmpfs -o mode=777 none secret/sub; echo x >secret/sub/new
        mount -t tmpfs -o mode=777 none rw/mnt; mount -t tmpfs -o mode=777 none elsewhere""",
       cwd=sandbox.cwd)
    sandbox.refuses(lambda: calls.read("secret/sub/new"), ENOENT, path=sandbox.cwd / "secret/sub/new")
    sandbox.allows(lambda: calls.write("rw/mnt/file"))
    sandbox.refuses(lambda: calls.write("elsewhere/file"), EACCES, op="create")
    sandbox.refuses(lambda: calls.write("rw/mnt/a.key"), EACCES, op="create")
    sh("umount rw/mnt; mount --make-private /work; mount --move secret/sub rw/mnt", cwd=sandbox.cwd)
    sandbox.allows(lambda: calls.read("rw/mnt/new"))


def test_host_binds_give_a_file_every_one_of_its_paths(sandbox):
    sh("mount --bind secret rw/mnt", cwd=sandbox.cwd)
    hides_secret(sandbox, lambda: calls.read("rw/mnt/id"))
    assert explain(sandbox, "read", "rw/mnt/id") == "deny"

    sh("umount rw/mnt; mount --bind elsewhere rw/mnt", cwd=sandbox.cwd)
    sandbox.allows(lambda: (calls.write("rw/mnt/file"), calls.write("elsewhere/file")))
    assert explain(sandbox, "write", "elsewhere/file") == "allow"

    sh("mount --bind elsewhere secret/sub", cwd=sandbox.cwd)
    sandbox.refuses(lambda: calls.read("elsewhere/file"), ENOENT, path=sandbox.cwd / "secret/sub/file")
    assert explain(sandbox, "read", "elsewhere/file") == "deny"
    sh("umount secret/sub", cwd=sandbox.cwd)
    sandbox.allows(lambda: calls.read("elsewhere/file"))


def test_a_file_system_with_many_binds(sandbox):
    make_tree(sandbox.cwd, *[f"{side}/{n}/" for side in ("from", "to") for n in range(40)], user=sandbox.user)
    sh("for n in $(seq 0 39); do busybox mount --bind from/$n to/$n; done; mount --bind secret rw/mnt",
       cwd=sandbox.cwd)
    sandbox.allows(lambda: calls.write("rw/file"))
    hides_secret(sandbox, lambda: calls.read("rw/mnt/id"))


def test_a_mount_that_the_host_has_dropped_has_no_path(sandbox):
    sh("mount -t tmpfs none secret/sub; echo x >secret/sub/new", cwd=sandbox.cwd)
    for side in sandbox, Unconfined.named(sandbox.user):
        where = sandbox.cwd / "secret/sub"
        side.call(lambda: calls.kept.update(fd=os.open(where, os.O_PATH)), keep=True)
    sh("umount -l secret/sub", cwd=sandbox.cwd)
    if isolation.differs("Paths"):
        assert sandbox.errno(lambda: calls.read("new", dir_fd=calls.kept["fd"])) == ENOENT
        return
    sandbox.refuses(lambda: calls.read("new", dir_fd=calls.kept["fd"]), ENOENT, rule="builtin:unplaced")


@pytest.mark.needs("host_overlays")
def test_a_host_overlay_does_not_expose_its_layers(sandbox):
    make_tree(sandbox.cwd, "layers/up/", "layers/work/", user=sandbox.user)
    sh("mount -t overlay -o lowerdir=secret,upperdir=layers/up,workdir=layers/work none rw/mnt",
       cwd=sandbox.cwd)
    hides_secret(sandbox, lambda: calls.read("rw/mnt/id"))
    hides_secret(sandbox, lambda: os.rename("rw/mnt/id", "rw/mnt/copied-up"))
    sandbox.allows(lambda: (calls.write("rw/mnt/new"), calls.read("rw/mnt/new")))

    with Sandbox({"files": {"write": ["rw"], "deny": ["layers/up/new"]}}, user=sandbox.user, cwd=sandbox.cwd) as upper:
        upper.refuses(lambda: os.link("rw/mnt/new", "rw/mnt/linked"), EACCES, op="link")
        upper.refuses(lambda: os.rename("rw/mnt/new", "rw/mnt/moved"), EACCES, op="rename")

    with Sandbox({"files": {"write": ["rw"], "readonly": ["layers/up"]}}, user=sandbox.user, cwd=sandbox.cwd) as upper:
        for make in [lambda: os.mkdir("rw/mnt/folder"), lambda: os.symlink("x", "rw/mnt/link"),
                     lambda: os.mkfifo("rw/mnt/pipe"), lambda: os.mknod("rw/mnt/file")]:
            upper.refuses(make, EACCES, op="create")


@pytest.mark.needs("nested_mounts")
@pytest.mark.parametrize("options", ["", "--unshare-all"])
def test_bubblewrap_runs_inside_and_the_rules_hold(work, options):
    make_tree(work, "secret/id", "rw/", "plain")
    wrap = f"""bwrap {options} --ro-bind /usr /usr --symlink usr/lib /lib --symlink usr/lib64 /lib64 \
        --proc /proc --dev /dev --tmpfs /tmp --bind {work} /project --chdir /project --"""
    with Sandbox(RULES, cwd=work) as sandbox:
        sandbox.call(lambda: calls.shell(f"""{wrap} /usr/bin/sh -ec '
            cat plain >rw/copy; echo x >/tmp/file; echo x >/dev/null; script -qc true /dev/null' """
                                         .replace("script -qc", "SHELL=/usr/bin/sh script -qc")))
        assert (work / "rw/copy").read_text() == "plain"
        assert "No such file" in sandbox.call(lambda: calls.shell(f"! {wrap} /usr/bin/cat secret/id"))
        sandbox.logs(verdict="deny", path=work / "secret/id", comm="cat")
        assert sandbox.control(lambda: calls.shell(f"{wrap} /usr/bin/cat secret/id")) == "secret/id"


def test_landlock_and_seccomp_work_inside(sandbox):
    def landlock():
        ruleset = calls.syscall("landlock_create_ruleset", struct.pack("Q", 4), 8, 0)
        calls.syscall("landlock_restrict_self", ruleset, 0)
        calls.read("plain")

    assert sandbox.errno(landlock) == (EACCES if BACKEND.has("every_call") or isolation.CHOSEN == "microvm" else ENOSYS)
    assert sandbox.errno(lambda: (calls.forbid("unshare"), calls.syscall("unshare", 0))) == EPERM
    sandbox.allows(lambda: calls.syscall("unshare", 0))


def test_a_pinned_namespace_cannot_be_entered(sandbox):
    sh("unshare --net=rw/file true", cwd=sandbox.cwd)
    sandbox.refuses(lambda: os.open("rw/file", os.O_RDONLY), EACCES, op="read", rule="builtin:outside")
    sandbox.allows(lambda: os.open("/proc/self/ns/net", os.O_RDONLY))


@pytest.mark.needs("nested_mounts", "root_caller")
def test_no_listing_of_namespaces(work):
    def step(number):
        return fcntl.ioctl(os.open("/proc/self/ns/mnt", os.O_RDONLY), 0x8010b700 | number, bytearray(16))

    def control():
        """Patched kernels leave this to root, and those before 6.12 lack it."""
        calls.syscall("unshare", calls.NEWNS)
        try:
            assert step(12) > 0
        except OSError as error:
            assert error.errno == ENOTTY and os.uname().release.startswith("6.1.")

    with Sandbox(cwd=work, user="root") as sandbox:
        for number in 11, 12:
            sandbox.refuses(lambda: step(number), EPERM, control, op="privilege", detail="namespace")
        sandbox.allows(lambda: fcntl.ioctl(os.open("/proc/self/ns/mnt", os.O_RDONLY), 0xb703))  # NS_GET_NSTYPE


@pytest.mark.needs("nested_mounts")
def test_a_mount_is_checked_whoever_sets_its_options(sandbox):
    def set_options_outside_the_namespace():
        ours, theirs = socket.socketpair()
        calls.in_child(lambda: (calls.enter_namespaces(), socket.send_fds(
            theirs, [b"x"], [calls.syscall("fsopen", "overlay", 0)])))
        calls.syscall("fsconfig", socket.recv_fds(ours, 1, 1)[1][0], 1, "workdir", "rw/locked", 0)

    sandbox.refuses(set_options_outside_the_namespace, EPERM, op="mount", detail="overlay")
