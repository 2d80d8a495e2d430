"""What the administrator requires of every run, in /etc/cordon/floor.d."""

import socket

import pytest

import calls
import isolation
from backend import BACKEND
from harness import Sandbox, as_user, cordon, run
from internet import ECHO
from shared_fixtures import FLOOR

OTHER_BACKEND = {"bpf": "rootless", "rootless": "bpf"}[BACKEND.name]


@pytest.mark.usefixtures("servers")
def test_hosts_that_no_user_may_allow(floor, work):
    floor(network={"deny": ["web.test"]})
    with Sandbox(None, "--allow", f"web.test:{ECHO}", "--allow", f"echo.test:{ECHO}", cwd=work) as sandbox:
        sandbox.allows(lambda: calls.echo("echo.test", ECHO))
        cordon("grant", sandbox.id, "--allow", "web.test:*", **as_user("dev"))
        sandbox.refuses(lambda: calls.echo("web.test", ECHO), socket.EAI_NONAME, op="resolve",
                        rule=f"{FLOOR}/site.yaml:1")
    assert cordon("explain", "--allow", "web.test", "connect", "web.test", cwd=work).returncode == 1
    refused = run("touch ran", "--mode", "audit", cwd=work)
    assert refused.returncode == 125 and "audit mode would let through" in refused.stderr


@pytest.mark.long
@pytest.mark.usefixtures("unprivileged_runs")
def test_a_required_back_end(floor, work):
    floor(backend=BACKEND.name)
    result = cordon("run", "--backend", "auto", "--audit", "log", "true", cwd=work, **as_user("dev"))
    assert result.returncode == 0 and f'"backend":"{BACKEND.name}"' in (work / "log").read_text()
    floor(backend=OTHER_BACKEND)
    refused = run("touch ran", "--backend", BACKEND.name, cwd=work)
    assert refused.returncode == 125 and f"this host requires {OTHER_BACKEND} in place of" in refused.stderr
    assert not (work / "ran").exists()


@pytest.mark.long
def test_a_required_isolation(floor, work, monkeypatch):
    """A run that names none fares as one that names the floor's, whether or not this host can offer that."""
    def outcome(*options):
        result = run("true", *options, cwd=work)
        return result.returncode, [event["isolation"] for event in result.events if event["op"] == "start"]

    monkeypatch.setattr(isolation, "options", list)
    assert outcome() == (0, ["host"])
    floor(isolation="gvisor")
    assert outcome() == outcome("--isolation", "gvisor") in [(0, ["gvisor"]), (125, [])]
    floor(isolation="microvm")
    (FLOOR / "earlier.yaml").write_text("version: 1\nisolation: gvisor\n")
    assert "in place of" not in run("true", cwd=work).stderr
    (FLOOR / "earlier.yaml").unlink()
    for lower in "host", "gvisor":
        refused = run("true", "--isolation", lower, cwd=work)
        assert refused.returncode == 125 and f"this host requires microvm in place of {lower}" in refused.stderr


@pytest.mark.long
@pytest.mark.usefixtures("unprivileged_runs")
@pytest.mark.parametrize("keys, mode, cause", [
    (dict(files={"write": ["/"]}), 0o755, "remove files.write"), (dict(backend="any"), 0o755, "site.yaml:1:"),
    (dict(network={"deny": ["a.test"], "allow": ["b.test"]}), 0o755, "remove network.allow"),
    (dict(files={"read": []}), 0o755, "remove files.read"), (dict(mode="enforce"), 0o755, "remove mode"),
    (dict(), 0o700, "which every run must obey")])
def test_a_floor_that_is_not_understood_starts_nothing(floor, work, keys, mode, cause):
    floor(**keys)
    FLOOR.chmod(mode)
    refused = run("touch ran", cwd=work, caller="dev")
    assert refused.returncode == 125 and cause in refused.stderr and not (work / "ran").exists()
