"""The archive, wherever a user unpacks it."""

import os
import re
import stat
import tarfile
from errno import EACCES, EXDEV

import pytest

import calls
import isolation
from forge import BEARER, credential, with_token
from harness import (HOME, Sandbox, execute, make_tree, policy_file, proxy_of, read_events, refusals, sh,
                     temporary_path)
from internet import ECHO, NEAR4
from packages import ARCHIVE, KEY, TOP, VERSION, as_dev, assert_confines_a_build

# As a container has it: an overlay as the root, the user's directories as volumes, and nothing else of the host's.
ENTER = """
    mount -t tmpfs layers /opt; cd /opt; mkdir upper work root
    mount -t overlay -o lowerdir=$1,upperdir=upper,workdir=work root root; cd root
    cp /etc/passwd /etc/group /etc/hosts /etc/resolv.conf etc
    for directory in dev home work run/tests; do mkdir -p $directory; mount --rbind /$directory $directory; done
    mkdir -p proc old; mount -t proc proc proc
    pivot_root . old; hash -r; /usr/bin/perl -e 'syscall(%d, $old = "/old", 2) == 0 or die $!'
    cd $2; shift 2
    exec setpriv --reuid dev --regid dev --clear-groups env -i HOME=/home/dev PATH=/usr/bin FORGE_KEY=made-up "$@"
""" % calls.NUMBERS["umount2"]
JOB = f"""
    tar -czf packed.tar.gz file && tar -xzOf packed.tar.gz && echo
    for host in echo.test {NEAR4}; do
        perl -MIO::Socket::INET -le '$s = IO::Socket::INET->new(shift) or print($! + 0), exit;
                                     print $s "ping"; print scalar(<$s>) =~ s/\\n//r' $host:{ECHO}
    done
    cat {KEY}"""


@pytest.mark.usefixtures("servers")
@pytest.mark.parametrize("suite, release", [("bookworm", "12"), ("trixie", "13")])
def test_in_a_bare_root(project, suite, release):
    def inside(*command):
        return execute("unshare", "--mount", "--pid", "--fork", "bash", "-ec", ENTER, "enter",
                       TOP / f"build/guest/bare-{suite}", project, *command)

    audit = temporary_path(".jsonl")
    assert inside("cat", "/etc/debian_version").stdout.startswith(f"{release}.")
    assert inside("sh", "-c", "ls /usr/lib/*/ | grep -E 'libc.so.6|yaml|jansson|event|bpf'").stdout == "libc.so.6\n"
    sh(f"cp {ARCHIVE} {HOME}", **as_dev())
    assert inside("tar", "-xf", HOME / ARCHIVE.name, "-C", HOME).returncode == 0
    top = HOME / ARCHIVE.name.removesuffix(".tar.gz")
    cordon = top / "bin/cordon"
    assert inside(cordon, "--version").stdout == f"cordon {VERSION}\n"
    assert inside(cordon, "doctor").returncode == 0

    # With a credential, the proxy also has to make a CA.
    policy = policy_file({"include": ["default"], "credentials": [credential()]})
    result = inside(cordon, "run", "-q", "-p", policy, "--allow", f"echo.test:{ECHO}", "--audit", audit, "--",
                    "sh", "-c", JOB)
    assert (result.returncode, result.stdout) == (1, f"file\nping\n{EACCES}\n"), result.stderr
    assert f"cat: {KEY}: No such file or directory" in result.stderr
    assert [(event["op"], event.get("addr") or event["path"]) for event in refusals(read_events(audit))] == [
        ("connect", NEAR4), ("read", str(KEY))]
    assert inside("sh", "-c", JOB).stdout == "file\nping\nping\n.ssh/id_ed25519"

    libraries = dict(re.findall(r"(\S+) => (\S+)", inside("ldd", top / "libexec/cordon/cordon-bpf.so").stdout))
    assert "libbpf.so.1" in libraries
    assert {name for name, path in libraries.items() if not path.startswith(str(top))} == {"libc.so.6"}


def test_it_can_be_copied_to_any_directory(project, unpack):
    unpack(HOME / "first")
    sh("cp -r first 'my [tools]*'; rm -r first", cwd=HOME, **as_dev())
    assert_confines_a_build(HOME / "my [tools]*/bin/cordon", project)


def test_a_microvm(project, unpack):
    script = f"""cordon run --isolation microvm --kernel {isolation.guest_kernel()} -- \
                     sh -c 'cat /proc/1/comm file; ! cat ~/.ssh/id_ed25519'"""
    assert sh(script, cwd=project, **as_dev(unpack(HOME / "cordon").parent)) == "cordon-init\nfile"


def test_a_lasting_sandbox(project, unpack):
    script = """cordon start --name box >/dev/null; trap 'cordon stop box' EXIT
                cordon exec box -- cat file; ! cordon exec box -- cat ~/.ssh/id_ed25519"""
    assert sh(script, cwd=project, **as_dev(unpack(HOME / "cordon").parent)) == "file"


@pytest.mark.parametrize("owner, mode, running",
                         [("dev", 0o711, 0o111), ("root", 0o755, 0o111), ("root", 0o711, 0o711)])
def test_the_proxy_adds_a_credential_and_its_user_cannot_read_it(forge, project, unpack, owner, mode, running):
    """The kernel lets no process of the user trace such a program, from its first instruction on."""
    cordon = unpack(HOME / "cordon")
    sh(f"chown {owner} cordon-proxy; chmod {mode:o} cordon-proxy", cwd=HOME / "cordon/libexec/cordon")
    with Sandbox({"credentials": [credential(env="KEY")]}, cwd=project, program=cordon, env=with_token()) as sandbox:
        assert stat.S_IMODE(os.stat(f"/proc/{proxy_of(sandbox)}/exe").st_mode) == running
        sandbox.call(lambda: calls.shell('curl -fsS -H "Authorization: Bearer $KEY" https://h2.test/'))
    assert forge.requests(1)[0]["headers"]["authorization"] == BEARER


def test_it_finds_the_roots_where_another_distribution_has_them(forge, project, unpack):
    cordon, policy = unpack(HOME / "cordon"), policy_file({"credentials": [credential(env="KEY")]})
    script = f"""mount -t tmpfs none /usr/lib/ssl; cp -a /etc /opt/etc; mount --bind /opt/etc /etc
        mkdir -p /etc/pki/ca-trust/extracted/pem
        mv /etc/ssl/certs/ca-certificates.crt /etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem
        setpriv --reuid dev --regid dev --clear-groups {cordon} run -p {policy} -- curl -fsS https://api.test/"""
    result = execute("unshare", "--mount", "bash", "-ec", script, cwd=project, env=with_token(HOME=str(HOME)))
    assert result.returncode == 0 and forge.requests(1), result.stderr


def test_in_the_project_the_sandbox_cannot_change_it(project, unpack):
    unpack(make_tree(project / "tools") / "cordon")
    make_tree(project, "cordon -> tools/cordon/bin/cordon")
    parts = "tools/cordon/libexec/cordon"
    with Sandbox({"include": ["default"]}, cwd=project, program="./cordon") as sandbox:
        sandbox.allows(lambda: calls.write("tools/other"))
        for path in f"{parts}/cordon-shim", f"{parts}/libbpf.so.1", f"{parts}/libc.so.6":
            sandbox.refuses(lambda: calls.write(path, ""), EACCES, rule="builtin:cordon", path=project / path)
        for path, code in {"cordon": EACCES, "tools/cordon/bin/cordon": EACCES, "tools/cordon/bin": EXDEV,
                           "tools/cordon/libexec": EXDEV, "tools": EXDEV}.items():
            sandbox.refuses(lambda: (os.rename(path, "moved"), os.rename("moved", path)), code, op="rename")


def test_a_link_to_its_directory_is_refused_if_the_sandbox_can_change_it(project, unpack):
    unpack(HOME / "cordon")
    make_tree(project, f"tools -> {HOME}/cordon")
    result = execute("tools/bin/cordon", "run", "--", "touch", "started", cwd=project, **as_dev())
    assert result.returncode == 125 and f"run {HOME}/cordon/bin/cordon instead" in result.stderr
    assert not (project / "started").exists()
    make_tree(HOME, "tools -> cordon")
    assert execute(HOME / "tools/bin/cordon", "run", "--", "true", cwd=project, **as_dev()).returncode == 0


def test_a_second_hard_link_is_refused(project, unpack):
    cordon = unpack(project.parent / "cordon")
    os.link(project.parent / "cordon/libexec/cordon/cordon-gate", project / "link")
    result = execute(cordon, "run", "--", "touch", "started", cwd=project, **as_dev())
    assert result.returncode == 125 and "cordon-gate has another hard link" in result.stderr
    assert not (project / "started").exists()


def test_it_has_the_notice_of_each_library():
    with tarfile.open(ARCHIVE) as archive:
        modes = {os.path.basename(member.name): member.mode for member in archive}
    assert modes["cordon-proxy"] == 0o711 and {"COPYING", "SOURCES", "Apache-2.0", "LGPL-2.1"} <= set(modes)
    for library in "libc6 libssl libevent libnghttp2 libc-ares libseccomp libyaml libjansson zlib libmd libbpf".split():
        assert any(name.startswith(library) and name.endswith(".copyright") for name in modes), library
