"""What only a microVM has: a saved guest, root, and a choice of kernels."""

import os
import pathlib
import shutil
import signal

import pytest

import isolation
import sites
from forge import BEARER, credential, holds_token, with_token
from harness import background, execute, host_file, is_alive, make_tree, matches, run, run_command, sh, wait_for
from projects import WORK, outside, repository

pytestmark = pytest.mark.needs("microvm")


def in_guest(script, cwd, *options, **process):
    result = run(f"set -e; {script}", "-q", *isolation.options("microvm"), *options, cwd=cwd, **process)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def test_gvisor_is_refused_here(work):
    result = run("touch made", *isolation.options("gvisor"), cwd=work)
    assert result.returncode == 125 and "needs the bpf back end" in result.stderr and not (work / "made").exists()


def test_restored_guests_share_no_randomness_and_have_the_time(work):
    script = ("od -An -N16 -tx8 /dev/urandom; cat /proc/sys/kernel/random/boot_id; grep stack /proc/self/maps; "
              "cat /proc/sys/net/core/netdev_rss_key 2>/dev/null | grep -v '^[0:]*$' || mktemp -u XXXXXXXXXX; date +%s")
    in_guest("true", work)
    saved = {path: path.stat().st_ino for path in isolation.STORE.iterdir()}
    started = int(sh("date +%s"))
    first, second = [in_guest(script, work).stdout.splitlines() for _ in range(2)]
    assert saved == {path: path.stat().st_ino for path in isolation.STORE.iterdir()}
    assert all(one != other for one, other in zip(first[:4], second[:4])), (first, second)
    assert started - 1 <= int(first[4]) <= int(second[4]) <= int(sh("date +%s")) + 1


def test_no_sandbox_can_change_a_saved_guest(work, home):
    in_guest("true", work)
    guest = next(isolation.STORE.iterdir())
    result = run(f"touch {guest}", "--write", home / ".local", cwd=work)
    assert "Permission denied" in result.stderr and matches(result.refusals[0], dict(path=guest, rule="builtin:cordon"))
    outside(f"touch {guest}", work)


def test_no_guest_can_read_a_saved_one(work):
    result = in_guest(f"! ls {isolation.STORE}", work)
    assert matches(result.refusals[0], dict(op="read", path=isolation.STORE, rule="builtin:isolation"))
    assert outside(f"ls {isolation.STORE}", work)


def test_the_project_cannot_supply_the_firmware(work):
    """The odd size of memory makes a guest boot."""
    make_tree(work, "qboot.rom")
    assert in_guest("echo started", work, "--memory", "770M").stdout == "started\n"


def test_no_part_of_the_modules_may_be_writable(work):
    kernel = make_tree(work.with_name(f"{work.name}-kernel"), "boot/", "usr/lib/modules/")
    image = pathlib.Path(isolation.guest_kernel())
    modules = make_tree(kernel / "usr/lib/modules" / image.name.removeprefix("vmlinuz-"), "modules.dep", "kernel/fs/")
    shutil.copy(image, kernel / "boot")
    result = run("true", "--isolation", "microvm", "--kernel", kernel / "boot" / image.name,
                 "--write", modules / "kernel/fs", cwd=work)
    assert result.returncode == 125 and f"a sandbox could change {modules}" in result.stderr


def test_a_boot_ends_with_a_run_that_is_killed(work):
    def children(pid):
        return execute("pgrep", "-P", pid).stdout.split()

    with background([*run_command(*isolation.options("microvm"), "--memory", "772M"), "true"], cwd=work) as process:
        qemu = wait_for(lambda: [each for child in children(process.pid) for each in children(child)
                                 if execute("ps", "-o", "comm=", each).stdout.startswith("qemu")], "QEMU")[0]
        os.kill(int(qemu), signal.SIGSTOP)
    wait_for(lambda: not is_alive(qemu), "QEMU to end")
    sh("rm -rf /tmp/.cordon-*")


def test_emulation_is_said(work):
    has_kvm = os.path.exists("/dev/kvm")
    assert ("security boundary" in run("true", *isolation.options("microvm"), cwd=work).stderr) != has_kvm


@pytest.mark.parametrize("release", ["6.1", "7.3"])
def test_other_kernels(work, release):
    result = in_guest("uname -r; echo text >file; cat file", work, "--kernel", isolation.guest_kernel(release))
    assert result.stdout.startswith(f"{release}.") and result.stdout.endswith("\ntext\n")


def test_the_hosts_kernel_is_the_default(work):
    image = pathlib.Path(isolation.guest_kernel("6.1"))
    sh(f"mkdir /boot; ln -s {image} /boot/vmlinuz-$(uname -r)")
    result = run("uname -r", "--isolation", "microvm", cwd=work)
    sh("rm -r /boot")
    assert f"vmlinuz-{result.stdout}" == f"{image.name}\n", result.stderr


@pytest.mark.parametrize("name, message", [("/etc/passwd", "is no kernel image"), ("/absent", "with --kernel")])
def test_a_wrong_kernel_is_named(work, name, message):
    result = run("true", "--isolation", "microvm", "--kernel", name, cwd=work)
    assert result.returncode == 125 and name in result.stderr and message in result.stderr


def test_the_hosts_name_server_is_on_its_loopback(work, servers):
    with host_file("/etc/resolv.conf", "nameserver 127.0.0.53\noptions ndots:2\n"):
        result = in_guest("cat /etc/resolv.conf; ! getent hosts evil.test", work)
    assert result.stdout == "options ndots:2\nnameserver 192.0.0.53\n" and result.refusals[-1]["host"] == "evil.test"


def test_a_read_list_holds(work):
    make_tree(work, "in/file", "out/file")
    result = in_guest("cat in/file; ! cat out/file", work, policy={"files": {"read": ["/usr", "/etc", "in"]}})
    assert result.stdout == "in/file" and any(matches(event, dict(path=work / "out/file")) for event in result.refusals)


def test_git_makes_its_checked_writes(work):
    repository(work, {".envrc": "one", "file": ""})
    outside("git switch -qc other; echo two >.envrc; git commit -qam two; git switch -q -", work)
    result = in_guest("git switch -q other; git config user.name Inside; git worktree add -q .tree -b new; "
                      "git status --short; ! git config core.fsmonitor planted; ! echo planted >.envrc; "
                      "rm -f .envrc || :; "
                      "npm_lifecycle_event=prepare git config core.hooksPath planted", work)
    assert result.stdout == "?? .tree/\n"
    assert outside("cat .envrc; git config user.name; git config core.fsmonitor || git -C .tree branch --show-current",
                   work) == "two\nInside\nnew\n"


def test_git_makes_them_while_many_files_are_open(work):
    repository(work, {".envrc": "one", "file": ""})
    outside("git switch -qc other; echo two >.envrc; git commit -qam two; git switch -q -", work)
    in_guest("ulimit -n 2000; for i in {1..1100}; do exec {fd}<file; done; git switch -q other", work)
    assert (work / ".envrc").read_text() == "two\n"


def test_root_takes_no_file_of_the_project_for_empty_and_has_a_limit_of_processes(work):
    sh("echo text >private; mkdir closed; touch closed/file; chmod 700 private closed", cwd=work)
    result = in_guest("stat -c %s private; cat private closed/file || ls closed || "
                      "sh -c 'for i in $(seq 140); do sleep 100 & done' || :", work, "--root", "--pids", "128")
    assert result.stdout == "5\n" and result.stderr.count("Permission denied") == 3 and "Cannot fork" in result.stderr


def test_root_uses_a_credential_and_cannot_find_it(work, forge):
    forge.requests()
    result = in_guest("curl -sf https://api.test/repos >/dev/null; cat /proc/[0-9]*/environ /proc/cmdline || :; "
                      "grep -rs . /run $TMPDIR || :", work, "--root", env=with_token(),
                      policy={"credentials": [credential(env="FORGE_KEY")]})
    assert [each["headers"]["authorization"] for each in forge.requests()] == [BEARER]
    assert "FORGE_KEY=cordon-stand-in-api" in result.stdout and not holds_token(result.stdout)


@pytest.fixture
def package_system():
    """dpkg's and apt's files, of which only root may read some, as on a real host."""
    sh("""mkdir -p /var/lib/dpkg/{info,updates,triggers} /var/{lib/apt/lists,cache/apt/archives}/partial /var/log/apt
          mkdir -p /etc/apt/{apt.conf,preferences}.d
          cd /var/lib/dpkg; touch status lock lock-frontend triggers/Lock; chmod 640 lock* triggers/Lock
          chmod 700 /var/{lib/apt/lists,cache/apt/archives}/partial
          echo 'deb [trusted=yes] http://web.test/files/apt ./' >/etc/apt/sources.list""")
    yield
    sh("rm -r /var/lib/{dpkg,apt} /var/cache/apt /var/log/apt /etc/apt")


def test_root_installs_packages_behind_the_policy(work, home, servers, package_system):
    archive = make_tree(sites.ROOT / "files/apt", "tree/DEBIAN/", "tree/usr/bin/", user="root")
    sh("""printf 'Package: greet\\nVersion: 1\\nArchitecture: all\\nMaintainer: none\\nDescription: none\\n' >control
          cp control tree/DEBIAN; printf '#!/bin/sh\\necho greetings\\n' >tree/usr/bin/greet
          chmod +x tree/usr/bin/greet; dpkg-deb -b tree greet.deb
          { cat control; echo Filename: greet.deb; stat -c 'Size: %s' greet.deb
            echo SHA256: $(sha256sum <greet.deb | cut -c-64); } >Packages""", cwd=archive)
    make_tree(home, ".netrc")
    result = in_guest("id -u; apt-get -qq update; apt-get -qq install greet >&2; greet | tee made; chown 7:7 made; "
                      "stat -c %u made; "
                      "! cat ~/.netrc; ! touch ~/new; ! curl -s evil.test; "
                      "mkdir /whole; mount --bind / /whole; ! ls /whole/proc/self",
                      work, "--root", "--allow", "web.test")
    assert result.stdout == "0\ngreetings\n0\n"
    assert (work / "made").owner() == "dev" and not os.path.exists("/usr/bin/greet") and not os.path.exists("/whole")
    for wanted in dict(op="read", path=home / ".netrc"), dict(path=home / "new"), dict(host="evil.test"):
        assert any(matches(event, wanted) for event in result.refusals), wanted


@pytest.mark.slow
def test_root_runs_containers_behind_the_policy(work, home, servers):
    make_tree(home, ".netrc", "readable")
    sh("mkdir -p image/bin; cp /usr/bin/busybox image/bin; tar -C image -cf image.tar .", cwd=work)
    script = f"""set -e; mkdir -p /etc/containers; cd /etc/containers
        echo '{{"default": [{{"type": "insecureAcceptAnything"}}]}}' >policy.json
        ln -sf xtables-nft-multi /usr/sbin/iptables; ln -sf xtables-nft-multi /usr/sbin/ip6tables
        podman import -q {work}/image.tar made >&2
        for network in host bridge; do
            podman run --rm --network=$network -v {home}:/home made /bin/busybox sh -c \\
                'busybox wget -qO- http://web.test/; busybox cat /home/readable /home/.netrc; ! busybox wget evil.test'
        done"""
    command = run_command("--root", "--allow", "web.test", *isolation.options("microvm"))
    result = execute("unshare", "--mount", "sh", "-c",
                     f'mount -t overlay -o lowerdir={WORK}:/usr usr /usr && exec "$@"', "sh",
                     *command, "sh", "-c", script, cwd=work)
    assert (result.returncode, result.stdout) == (0, "web.testreadable" * 2), result.stderr
    assert f"read {home}/.netrc" in result.stderr and "resolve evil.test" in result.stderr
