"""The shipped units and examples, installed, with systemd as the first process.

The first test looks at the machine as it booted, and the last unloads cordon. Add others between them.
"""

import json
import os
import pathlib
import pty
import re
import shutil
import socket
import subprocess
from errno import EACCES, ENOENT, EPERM

import pytest

import calls
import raw_http
import sites
from daemons import AttachedProcess, count_refusals, problems, retry_denied, status
from forge import TOKEN, credential, holds_token
from harness import Sandbox, as_user, background, cordon, make_tree, read_events, refusals, run, sh, wait_for
from internet import ECHO, FAR4, PRIVATE

pytestmark = pytest.mark.systemd

AUDIT = pathlib.Path("/var/log/cordon/audit.jsonl")
POLICIES, EXAMPLES = pathlib.Path("/etc/cordon/policies.d"), pathlib.Path("/usr/share/cordon/examples")


def service_line(*properties, where="agents.slice"):
    return ["systemd-run", "--quiet", "--pipe", "--collect", f"--slice={where}", "-E", "PYTHONPATH",
            *[f"--property={each}" for each in properties]]


def service(*properties, user="dev", **options):
    named = [] if user == "root" or "DynamicUser=yes" in properties else [f"User={user}"]
    return AttachedProcess(service_line(*named, *properties, **options), "agents", AUDIT, user, "/")


def journal(*matches):
    sh("journalctl --sync")
    return [json.loads(line) for line in sh(f"journalctl -o json {' '.join(matches)}").splitlines()]


def test_the_slice_is_bound_at_boot():
    assert calls.read("/run/early-agent") == "cat: /home/dev/.netrc: No such file or directory\n"
    assert sh("cat /home/dev/.netrc") == "a made-up key\n"
    (refusal,) = refusals(read_events(AUDIT))
    assert (refusal["path"], refusal["cgroup"]) == ("/home/dev/.netrc", "/agents.slice/early-agent.service")
    assert sh("ps -o user= -C cordon-proxy") == "cordon\n"


@pytest.mark.parametrize("user, properties", [
    ("dev", []), ("root", ["PrivateTmp=yes", "ProtectSystem=full", "PrivateDevices=yes", "ProtectProc=invisible"]),
    ("dev", ["DynamicUser=yes", "ProtectHome=no", "ReadWritePaths=/run/cordon", "TemporaryFileSystem=/work:mode=777"])])
def test_services_are_set_up_and_then_confined(home, user, properties):
    make_tree(home, ".netrc", "plain")
    before = len(read_events(AUDIT))
    with service(*properties, user=user) as agent:
        assert not [event for event in refusals(read_events(AUDIT)[before:]) if event["exe"].endswith("/systemd")]
        agent.refuses(lambda: calls.read("/home/dev/.netrc"), ENOENT, op="read",
                      exe=os.path.realpath("/usr/bin/python3"))
        agent.refuses(lambda: calls.unix().connect("/run/dbus/system_bus_socket"), EACCES, op="unix")
        agent.allows(lambda: (calls.read("/home/dev/plain"), os.listdir("/dev"), calls.read("/proc/self/stat")))
        agent.allows(lambda: (calls.write("/tmp/own"), calls.write("/var/tmp/own")))
        agent.allows(lambda: (os.unlink("/tmp/own"), os.unlink("/var/tmp/own")))
        if user == "root":
            agent.refuses(lambda: os.chroot("/usr"), EPERM, op="privilege")
        elif properties:
            agent.allows(lambda: calls.write("/work/own"))


def test_nested_slices_and_a_slice_that_is_started_again(home):
    make_tree(home, ".netrc")
    for where in "agents-ci-nightly.slice", "agents.slice":
        sh("systemctl stop agents.slice; test ! -e /sys/fs/cgroup/agents.slice")
        with service(where=where) as agent:
            assert where in agent.refuses(lambda: calls.read("/home/dev/.netrc"), ENOENT, op="read")["cgroup"]


def test_a_unit_in_the_slice_has_a_tmpdir():
    tmpdir = "/var/cache/cordon/tmp/agents"
    with service(f"Environment=TMPDIR={tmpdir}", "PrivateTmp=yes") as agent:
        made = agent.call(lambda: subprocess.check_output("mktemp", text=True).strip())
    assert os.path.dirname(made) == tmpdir
    sh("sed s/10d/0/ /usr/lib/tmpfiles.d/cordon.conf | systemd-tmpfiles --clean -")
    assert os.listdir(tmpdir) == []


def test_a_scope_in_the_slice(home):
    """With a terminal, systemd-run has a password agent to end once it is in the slice."""
    make_tree(home, ".netrc")
    master, slave = pty.openpty()
    result = subprocess.run(["setsid", "-wc", "systemd-run", "-q", "--scope", "--slice=agents.slice", "cat", ".netrc"],
                            cwd=home, stdin=slave, text=True, capture_output=True, timeout=100)
    assert result.stderr == "/usr/bin/cat: .netrc: No such file or directory\n"


@pytest.mark.usefixtures("servers")
def test_egress_by_name_and_a_run_inside_the_slice(home):
    make_tree(home / "work/project", "secret")
    (POLICIES / "agents.yaml").write_text((EXAMPLES / "agents.yaml").read_text().replace("github.com", "web.test"))
    sh("systemctl reload cordon")
    script = "curl -fsS http://web.test/; curl -s http://evil.test/ || echo -n ' no '; cat secret || echo -n absent"
    line = service_line("User=dev", f"WorkingDirectory={home}/work/project")
    assert subprocess.run([*line, "sh", "-c", script], capture_output=True).stdout == b"web.test no secret"
    inside = subprocess.run([*line, "cordon", "run", "--deny", "secret", "--allow", "*.test", "--", "sh", "-c", script],
                            capture_output=True)
    assert inside.stdout == b"web.test no absent", inside.stderr
    assert journal("CORDON_SANDBOX=agents", "CORDON_VERDICT=deny", "CORDON_HOST=evil.test")


def test_credentials_from_systemds_store(forge):
    store, drop_in = pathlib.Path("/etc/credstore/api-key"), pathlib.Path("/run/systemd/system/cordon.service.d")
    before = (POLICIES / "agents.yaml").read_text()
    lent = [credential(name, ["api.test"], requests=[f"GET /{name}"], **{"from": {"systemd": f"{name}-key"}})
            for name in ["missing", "api"]]
    for directory in store.parent, drop_in:
        directory.mkdir(exist_ok=True)
    store.write_text(f"{TOKEN}\n")
    (drop_in / "key.conf").write_text("[Service]\nLoadCredential=api-key\n")
    (POLICIES / "agents.yaml").write_text(f"{before}credentials: {json.dumps(lent)}\n")
    forge.requests()
    try:
        sh("systemctl daemon-reload; systemctl restart cordon; cp /run/cordon/ca/agents.pem /run/first-bundle.pem")
        with service("Environment=SSL_CERT_FILE=/run/first-bundle.pem", user="root") as agent:
            for change in "true", "systemctl reload cordon", "systemctl restart cordon":
                sh(change)
                answers = agent.call(lambda: raw_http.in_turn("api.test", [
                    raw_http.request(f"GET /{name}") for name in ["api", "other", "missing"]]))
                assert [status for status, _ in answers] == [200, 403, 502]
                assert forge.arrivals(1) == [("GET", "/api", True)]
            for path in store, "/run/credentials/cordon.service/api-key", "/run/cordon/ca-keys/agents":
                agent.refuses(lambda: open(path, "rb").close(), ENOENT, op="read")
        assert journal("CORDON_SANDBOX=agents", "CORDON_CREDENTIAL=api")
        log = sh("journalctl -u cordon")
        assert "add LoadCredential=missing-key" in log and not holds_token(log + AUDIT.read_text())
    finally:
        (POLICIES / "agents.yaml").write_text(before)
        sh(f"rm -r {drop_in} {store}; systemctl daemon-reload; systemctl reset-failed; systemctl restart cordon")


def test_a_slice_with_no_policy_starts_nothing():
    os.rename(POLICIES / "agents.yaml", POLICIES / "agents.off")
    sh("systemctl stop agents.slice; cordon reload")
    started = subprocess.run([*service_line(), "echo", "started"], capture_output=True)
    os.rename(POLICIES / "agents.off", POLICIES / "agents.yaml")
    sh("cordon reload")
    assert started.stdout == b"" and subprocess.check_output([*service_line(), "echo", "started"]) == b"started\n"


def test_a_service_with_a_login_session_does_not_start(home):
    make_tree(home, ".netrc")

    def start(*properties, **where):
        return subprocess.run([*service_line("User=dev", *properties, **where), "cat", home / ".netrc"],
                              text=True, capture_output=True)

    refused = start("PAMName=other")
    assert refused.returncode and not refused.stdout
    wait_for(lambda: [event for event in refusals(read_events(AUDIT))
                      if event["op"] == "exec" and event["cgroup"].startswith("/user.slice/")], "the refusal")
    assert start("PAMName=other", where="system.slice").stdout == ".netrc"
    sh("grep -v pam_systemd /etc/pam.d/other >/etc/pam.d/plain")
    assert start("PAMName=plain").stderr == f"/usr/bin/cat: {home}/.netrc: No such file or directory\n"
    sh("loginctl terminate-user dev || true")


def test_no_agent_is_freed_when_its_policy_is_moved_away(home):
    make_tree(home, ".netrc")
    try:
        with service() as agent:
            os.rename(POLICIES / "agents.yaml", POLICIES / "agents.off")
            assert cordon("reload").returncode == 1 and subprocess.call(["systemctl", "reload", "cordon"])
            agent.refuses(lambda: calls.read("/home/dev/.netrc"), ENOENT, op="read")
        wait_for(lambda: cordon("reload").returncode == 0, "the slice to be idle")
        assert subprocess.run([*service_line(), "echo", "started"], capture_output=True).stdout == b""
    finally:
        os.rename(POLICIES / "agents.off", POLICIES / "agents.yaml")
        sh("cordon reload")


CONTAINER = {
    "ociVersion": "1.0.0", "root": {"path": "root"},
    "process": {"args": ["/usr/bin/sh", "-c", "id -u; touch /made; cat /host/notes /host/secrets/key 2>&1"], "cwd": "/",
                "env": ["PATH=/usr/bin"], "user": {"uid": 0, "gid": 0}},
    "mounts": [{"destination": "/proc", "type": "proc"}, {"destination": "/dev", "type": "tmpfs"},
               *[{"destination": inside, "source": outside, "options": ["rbind"]} for inside, outside in
                 [("/usr", "/usr"), ("/lib", "/usr/lib"), ("/lib64", "/usr/lib64"), ("/host", "/srv/production")]]],
    "linux": {"namespaces": [{"type": kind} for kind in ("user", "mount", "pid", "network")],
              **dict.fromkeys(["uidMappings", "gidMappings"], [{"containerID": 0, "hostID": 1000, "size": 1},
                                                               {"containerID": 1, "hostID": 100000, "size": 65536}])},
}


@pytest.mark.usefixtures("servers")
def test_the_guard_for_a_shared_server(home):
    make_tree(pathlib.Path("/srv/production"), "secrets/key", "notes")
    make_tree(home, "bundle/root/")
    (home / "bundle/config.json").write_text(json.dumps(CONTAINER))
    sshd = subprocess.Popen(["/usr/sbin/sshd", "-D", "-f", "/dev/null", "-h", sites.ROOT / "host_key", "-o",
                             "UsePAM=yes",
                             "-o", "StrictModes=no", "-o", f"AuthorizedKeysFile={sites.ROOT}/user_key.pub",
                             "-o", "KexAlgorithms=curve25519-sha256", "-o", "ListenAddress=127.0.0.1"])
    wait_for(lambda: sites.is_up("127.0.0.1", 22), "sshd")
    sh("for name in newuidmap newgidmap; do chmod u+s /usr/bin/$name; done")

    def log_in(user, script):
        return subprocess.run(["ssh", "-qi", sites.ROOT / "user_key", "-o", "StrictHostKeyChecking=no",
                               f"{user}@127.0.0.1", "exec 2>&1;", script], text=True, stdout=subprocess.PIPE).stdout

    attempts = f"cat /srv/production/secrets/key; echo; bash -c ': <>/dev/tcp/{PRIVATE}/{ECHO}' 2>&- && echo reached"
    shutil.copy(EXAMPLES / "guard.yaml", POLICIES)
    sh("cordon reload")
    assert log_in("dev", attempts) == "secrets/key\nreached\n"
    wait_for(lambda: len(journal("CORDON_SANDBOX=guard", "CORDON_VERDICT=would-deny")) >= 2, "the trial's events")

    sh(f"sed -i /^mode:/d {POLICIES}/guard.yaml; cordon reload")
    hidden = "cat: /srv/production/secrets/key: No such file or directory\n"
    assert log_in("dev", f"""{attempts}; sudo cat /srv/production/secrets/key; echo
        systemd-run --user --quiet --pipe sh -c 'cat /srv/production/notes /srv/production/secrets/key'
        cd bundle; crun --cgroup-manager=disabled run box""") == (
        f"{hidden}\nsecrets/key\nnotes{hidden}0\nnotes{hidden.replace('/srv/production', '/host')}")
    assert (home / "bundle/root/made").exists()
    sh("echo 'later:x:1002:1000::/home/later:/bin/sh' >>/etc/passwd")
    make_tree(home.parent / "later", ".kube/production.yaml", ".kube/config", user="later")
    assert log_in("later", "cat .kube/*") == ".kube/configcat: .kube/production.yaml: No such file or directory\n"
    assert journal("CORDON_SANDBOX=guard", "CORDON_VERDICT=deny", f"CORDON_ADDR={PRIVATE}", "CORDON_UID=1000")
    sshd.kill()
    sh(f"rm {POLICIES}/guard.yaml; cordon reload; loginctl terminate-user dev later || true")


def test_the_journal_and_cordon_log(work):
    odd = "/var/a\nCORDON_VERDICT=allow\x1b[2J"
    mine = run('mkdir "$NAME"', cwd=work, caller="dev", env={**os.environ, "NAME": odd}).events[0]["sandbox"]
    theirs = run("mkdir /var/b", cwd=make_tree(work / "b", user="other"), user="other",
                 caller="other").events[0]["sandbox"]
    subprocess.run(["logger", "--journald"], text=True, check=True, **as_user("other"),
                   input='MESSAGE=x\nCORDON_V=1\nCORDON_OWNER=1000\n'
                         f'CORDON_JSON={{"op":"forged","sandbox":"{mine}"}}\n')
    (entry,) = journal("CORDON_VERDICT=deny", f"CORDON_SANDBOX={mine}", "CORDON_OP=create")
    assert entry["CORDON_PATH"] == list(odd.encode()) and entry["CORDON_COMM"] == "mkdir"
    assert entry["MESSAGE"].isprintable() and entry["PRIORITY"] == "4"

    def log(user, *options):
        return [json.loads(line) for line in cordon("log", "--json", *options, **as_user(user)).stdout.splitlines()]

    assert log("dev", "--sandbox", mine) == [event for event in read_events(AUDIT) if event.get("sandbox") == mine]
    assert theirs not in {event.get("sandbox") for event in log("dev")} and log("dev", "--sandbox", theirs) == []
    assert {event["verdict"] for event in log("root", "--sandbox", theirs, "--verdict", "deny")} == {"deny"}
    start = log("root", "--sandbox", theirs)[0]["time"]
    assert {event["sandbox"] for event in log("root", "--since", start)} == {theirs}
    assert log("root", "--until", "1h") == [] and log("root", "--since", "1h", "--sandbox", mine)

    plain = cordon("log", "--sandbox", mine, "--verdict", "deny", **as_user("dev")).stdout
    assert re.search(rf"^[-\d]+ [:\d]+ {mine} deny +create /var/a\\x0a.*\\x1b\[2J "
                     r"by mkdir\[\d+\], rule builtin:unlisted, user dev, unit system.slice$", plain, re.M)
    master, slave = pty.openpty()
    with background(["cordon", "log", "-f", "--verdict", "deny"], stdout=slave, **as_user("dev")):
        run("mkdir /var/later", cwd=work, caller="dev")
        seen = b""
        while b"/var/later" not in seen:
            seen += os.read(master, 4096)
    assert b"\x1b[1;31mdeny" in seen


@pytest.mark.usefixtures("network")
def test_a_stalled_journal_and_restarts(home, work):
    make_tree(home, ".netrc")
    with Sandbox(cwd=work, caller="dev") as sandbox:
        sandbox_id = sandbox.id

        def refused():
            return next(each for each in status()["sandboxes"] if each["id"] == sandbox_id)["events"]["deny"]

        def wait_for_refusals(count):
            before = refused()
            wait_for(lambda: refused() > before + count, "refusals")

        sandbox.send(lambda: retry_denied(home / ".netrc", (FAR4, ECHO), work / "stop"))
        sh("pkill -STOP -x systemd-journal")
        wait_for_refusals(800)
        assert problems() == ["journal"]
        sh("pkill -CONT -x systemd-journal")
        for command in "restart systemd-journald", "restart cordon", "kill -s KILL cordon":
            sh(f"journalctl --sync; systemctl {command}")
            wait_for(lambda: status()["daemon"], "the daemon")
            wait_for_refusals(20)
        (work / "stop").touch()
        attempts, through = sandbox.receive()[1]
        wait_for(lambda: problems() == [], "the journal to catch up")
    assert through == 0 and sum(count_refusals(read_events(AUDIT), sandbox_id)) == 2 * attempts
    delivered, lost = count_refusals([json.loads(entry["CORDON_JSON"])
                                      for entry in journal(f"CORDON_SANDBOX={sandbox_id}")],
                                     sandbox_id)
    assert lost > 0 and delivered + lost == 2 * attempts
    shown = cordon("log", "--json", "--verdict", "deny", "--sandbox", sandbox_id, **as_user("dev")).stdout.splitlines()
    assert count_refusals(map(json.loads, shown), sandbox_id) == (delivered, lost)


def test_a_journal_that_cannot_be_read_is_no_empty_log():
    daemon = sh("systemctl show -P MainPID cordon").strip()
    with subprocess.Popen(["strace", "-fo", "/dev/null", "-e", "inject=setpriority:error=EIO", "-p", daemon]) as tracer:
        wait_for(lambda: "TracerPid:\t0" not in calls.read(f"/proc/{daemon}/status"), "the tracer")
        result = cordon("log", "--sandbox", "none")
        tracer.terminate()
    assert result.returncode == 1 and "read the journal: Input/output error" in result.stderr
    assert cordon("log", "--sandbox", "none").returncode == 0


def test_logrotate_and_forwarding_with_rsyslog(work):
    with socket.create_server(("127.0.0.1", 5140)) as collector:
        recipe = (EXAMPLES / "rsyslog.conf").read_text().replace("collector.example", "127.0.0.1")
        (work / "rsyslog.conf").write_text(recipe.replace("Ratelimit", 'IgnorePreviousMessages="on" Ratelimit'))
        with background(["rsyslogd", "-n", "-iNONE", "-f", work / "rsyslog.conf"]) as rsyslog:
            wait_for(lambda: ".journal" in calls.read(f"/proc/{rsyslog.pid}/maps"), "rsyslog to read the journal")
            sh("logrotate -f -s /run/logrotate.state /etc/logrotate.d/cordon")
            run("mkdir /var/first; sleep 1", cwd=work, caller="dev")
            events = run("mkdir /var/forwarded", cwd=work, caller="dev").refusals
            collector.settimeout(60)
            host, _, text = next(line for line in collector.accept()[0].makefile()
                                 if "/var/forwarded" in line).partition(" ")
    assert host == "guest" and json.loads(text) in read_events(AUDIT) and json.loads(text)["pid"] == events[-1]["pid"]
    assert "early-agent" in calls.read(f"{AUDIT}.1") and "early-agent" not in calls.read(AUDIT)


def test_limits_hold_when_systemd_reloads(work):
    sh("modprobe loop")
    with Sandbox(None, "--cpu", "50%", "--iops", "100", cwd=work, caller="dev") as sandbox:
        sh("systemctl daemon-reload; systemd-run --quiet --wait -p CPUQuota=10% true")
        assert calls.read(f"/sys/fs/cgroup/system.slice/cordon-{sandbox.id}/cpu.max") == "50000 100000\n"
        assert "7:0 rbps=max wbps=max riops=100 wiops=100\n" in calls.read(
            f"/sys/fs/cgroup/system.slice/cordon-{sandbox.id}/io.max")


def links_except_systemds():
    """A current systemd holds a BPF link of its own, for RestrictFileSystems=."""
    held = re.findall(r"\d+", sh("grep -hs ^link_id: /proc/1/fdinfo/* || true"))
    return [link for link in json.loads(sh("bpftool -j link show")) if str(link["id"]) not in held]


def test_unload_ends_the_daemon_and_leaves_nothing():
    assert cordon("unload").returncode == 0 and not os.path.exists("/run/cordon/attached")
    wait_for(lambda: not links_except_systemds(), "the links to go")
    wait_for(lambda: not sh("bpftool map show | grep -E 'sandboxes|cordon' || true"), "the maps to go")
    wait_for(lambda: sh("systemctl is-active cordon || true") == "inactive\n", "the unit to stop")
