"""What an administrator does and sees, through the installed program alone."""

import json
import os
import pathlib
import subprocess

from harness import HOME, as_user, matches, read_events, sh, wait_for

PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
AUDIT = pathlib.Path("/var/log/cordon/audit.jsonl")
POLICY = pathlib.Path("/etc/cordon/policies.d/agents.yaml")
PINS = pathlib.Path("/sys/fs/bpf/cordon")
KEY, PROJECT = HOME / ".ssh/id_ed25519", HOME / "work/project"
IN_SLICE = f"systemd-run --quiet --pipe --collect --slice=agents.slice --uid=dev --working-directory={PROJECT}"


def attempt(script, **options):
    return subprocess.run(["bash", "-c", script], text=True, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT, **options)


def succeed(script, **options):
    result = attempt(script, **options)
    assert result.returncode == 0, result.stdout
    return result.stdout


def status():
    return json.loads(sh("cordon status --json"))


def unit(name, *properties):
    return [sh(f"systemctl show --value -p {each} {name}").strip() for each in properties]


def kernel_holdings():
    """Leaves out what systemd loads for its units, and bpftool for itself."""
    found = set()
    for kind in "prog", "link", "map", "btf":
        for each in json.loads(sh(f"bpftool -j {kind} show")):
            name = each.get("name", "")
            if not name.startswith(("sd_", "libbpf_", "pid_iter")) and not each.get("kernel") and not (
                    any(holder["comm"] == "bpftool" for holder in each.get("pids", []))):
                found.add((kind, each["id"], name))
    return found | set(sh("""find /sys/fs/bpf -mindepth 1
                             find /sys/fs/cgroup -name '*cordon*' -o -name agents.slice
                             ps -eo comm= | grep cordon || true""").splitlines())


def assert_nothing_is_left(before):
    """The kernel frees programs and maps some time after their last user."""
    try:
        wait_for(lambda: kernel_holdings() <= before)
    finally:
        assert kernel_holdings() - before == set()
    assert sh(f"cat {KEY}", **as_user("dev")) == ".ssh/id_ed25519"


def assert_the_slice_starts_nothing():
    attempt(f"{IN_SLICE} touch started")
    assert not (PROJECT / "started").exists()
    assert "Assertion failed" in sh("journalctl --sync; journalctl -u agents.slice")


def assert_installed_with_no_policy():
    assert unit("cordon", "UnitFileState", "ActiveState") == ["enabled", "active"]
    assert status()["enforcing"] and status()["attached"] == [] and os.listdir(POLICY.parent) == []
    assert succeed(f"systemd-run --quiet --pipe --uid=dev cat {KEY}") == ".ssh/id_ed25519"
    assert_the_slice_starts_nothing()


def assert_refuses_the_key_and_lets_work_pass(line, **wanted):
    job = f"sh -c 'echo built >made; cat made; rm made; cat {KEY}'"
    dev = dict(cwd=PROJECT, **as_user("dev"))
    assert attempt(job, **dev).stdout == "built\n.ssh/id_ed25519"
    seen = len(read_events(AUDIT))
    result = attempt(f"{line} {job}", **({} if line == IN_SLICE else dev))
    assert (result.returncode, result.stdout) == (1, f"built\ncat: {KEY}: No such file or directory\n")
    wanted = dict(verdict="deny", op="read", path=KEY, uid=1000, **wanted)
    wait_for(lambda: any(matches(event, wanted) for event in read_events(AUDIT)[seen:]), "the refusal's event")


def assert_a_user_can_run():
    assert_refuses_the_key_and_lets_work_pass("cordon run -q --", policy="default")


def assert_the_slice_is_bound():
    assert_refuses_the_key_and_lets_work_pass(IN_SLICE, sandbox="agents")
    assert set(sh("ps -o user= -C cordon-proxy").split()) - {"dev"} == {"cordon"}


def assert_the_main_job(prefix):
    assert_a_user_can_run()
    succeed(f"cp {prefix}/share/cordon/examples/agents.yaml {POLICY} && systemctl reload cordon")
    assert_the_slice_is_bound()
