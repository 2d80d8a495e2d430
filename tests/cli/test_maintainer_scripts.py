"""What the package's scripts ask of the system. Their PATH holds only programs that note the call."""

import subprocess

import pytest
from product import TOP

PROGRAMS = "cordon deb-systemd-helper deb-systemd-invoke grep ischroot rm systemctl systemd-sysusers".split()
ENABLE = "deb-systemd-helper enable cordon.service"
RESTART = "deb-systemd-invoke restart cordon.service"
STOP = "deb-systemd-invoke stop agents.slice cordon.service"
AGENTS_RUN = ("grep -qsx populated 1 /sys/fs/cgroup/agents.slice/cgroup.events "
              "/sys/fs/cgroup/unified/agents.slice/cgroup.events")


@pytest.fixture
def run(tmp_path):
    """Returns a script's status and its calls, of which those in `failing` fail."""
    def script(name, *arguments, failing=(), root=""):
        for program in PROGRAMS:
            (tmp_path / program).write_text(
                f'#!/bin/sh\ncall="{program}${{1:+ $*}}"\necho "$call" >&3\n'
                'case "|$FAILING|" in *"|$call|"*) exit 1 ;; esac\n')
            (tmp_path / program).chmod(0o755)
        # As on a host that systemd has booted, whatever this one is.
        text = (TOP / "packaging/debian" / name).read_text().replace("/run/systemd/system", "/")
        result = subprocess.run(["/bin/sh", "-c", "exec 3>&1\n" + text, name, *arguments], text=True,
                                env={"PATH": tmp_path, "FAILING": "|".join(["ischroot", *failing]), "DPKG_ROOT": root},
                                stdout=subprocess.PIPE)
        return result.returncode, result.stdout.splitlines()
    return script


def test_installing_enables_and_starts_the_daemon(run):
    status, calls = run("postinst", "configure", "")
    assert (status, calls[0], calls[-3:]) == (
        0, "systemd-sysusers cordon.conf", [ENABLE, "systemctl --system daemon-reload", RESTART])


def test_it_installs_on_a_host_that_cannot_enforce_yet(run):
    assert run("postinst", "configure", "", failing=[RESTART])[0] == 0


def test_an_upgrade_restarts_and_neither_stops_nor_unloads(run):
    assert run("prerm", "upgrade", "2") == run("postrm", "upgrade", "2") == (0, [])
    status, calls = run("postinst", "configure", "1", failing=["deb-systemd-helper --quiet was-enabled cordon.service"])
    assert (status, calls[-1]) == (0, RESTART)
    assert not {ENABLE, STOP, "cordon unload"} & set(calls)


def test_removal_stops_and_then_unloads(run):
    status, calls = run("prerm", "remove", failing=[AGENTS_RUN])
    assert (status, calls[-4:]) == (0, [STOP, AGENTS_RUN, "cordon unload", "rm -rf /run/cordon"])


def test_agents_that_cannot_be_stopped_stay_confined(run):
    status, calls = run("prerm", "remove", failing=["grep -q ^cordon_sandboxes [1-9]"])
    assert status == 1 and STOP in calls and "cordon unload" not in calls


def test_a_refused_unload_calls_the_removal_off(run):
    assert run("prerm", "remove", failing=[AGENTS_RUN, "cordon unload"])[0] == 1
    assert run("postinst", "abort-remove")[1][-1] == RESTART


def test_work_on_an_image_leaves_the_running_system_alone(run):
    assert run("prerm", "remove", root="/image") == (0, [])
    assert RESTART not in run("postinst", "configure", "", root="/image")[1]
    assert run("postrm", "purge", root="/image")[1][-1] == "rm -rf /image/var/log/cordon /image/var/cache/cordon"
