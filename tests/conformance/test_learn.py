"""learn and tighten: a run becomes a policy, under which the same job passes."""

import json
import os
import signal
import socket

import pytest

import internet
import isolation
import sites
from harness import cordon, make_tree, matches, policy_file, temporary_path
from projects import as_dev, inside, outside, popen, repository, works

CURL = f"curl -sS --cacert {sites.CERTIFICATE}"


@pytest.fixture
def project(unprivileged_runs, work, home):
    make_tree(home, ".ssh/id_ed25519", ".cache/", "notes")
    return repository(work, {"README": "x"})


def learn(script, project, *options, **variables):
    """The result also has the policy's text, and its entries as {entry: comment}."""
    result = inside(script, project, "-o", "learned.yaml", *options, verb="learn", **variables)
    result.text = (project / "learned.yaml").read_text()
    lines = [line.strip()[2:].partition(" # ") for line in result.text.splitlines() if line.strip().startswith("- ")]
    result.entries = {entry.strip().strip('"'): comment for entry, _, comment in lines}
    return result


def test_the_same_job_passes_under_what_was_learned(project, home, servers):
    job = f"""mkdir -p ~/.cache/tool/v1; (cd ~/.cache/tool/v1; touch $(seq 300))
        echo {{}} >~/.tool.json.tmp.$$; mv ~/.tool.json.tmp.$$ ~/.tool.json
        {CURL} https://web.test/; head -1 </dev/tcp/web.test/{internet.GREETER}; echo built >out"""
    assert inside(job, project).returncode == 1
    result = learn(job, project)
    assert (result.returncode, result.stdout) == (0, "web.testhello\n"), result.stderr
    assert set(result.entries) == {"default", "~/.cache/tool", "~/.tool.json*", "web.test",
                                   f"web.test:{internet.GREETER}"}
    if not isolation.differs("Actor"):
        assert result.entries["web.test"] == "curl" and "touch" in result.entries["~/.cache/tool"]
    assert as_dev("check", "learned.yaml", cwd=project).stderr == ""

    outside("rm -r ~/.cache/tool ~/.tool.json", project)
    assert works(job, project, "-p", "learned.yaml").stdout == "web.testhello\n"
    wider = inside(f"echo >>~/notes || {CURL} http://evil.test/", project, "-p", "learned.yaml")
    assert {event.get("path") or event["host"] for event in wider.refusals} == {str(home / "notes"), "evil.test"}


@pytest.mark.parametrize("mode", ["enforce", "audit"])
def test_denials_hold_and_what_is_left_out_is_named(project, home, mode):
    script = f"cat ~/.ssh/id_ed25519 || true; touch .git/hooks/pre-push || true; kill -0 {os.getpid()} || true"
    result = learn(script, project, "--mode", mode)
    assert result.stdout == "" and not (project / ".git/hooks/pre-push").exists()
    for wanted in [dict(op="read", path=home / ".ssh/id_ed25519"),
                   dict(op="create", path=project / ".git/hooks/pre-push")]:
        [path] = {event["path"] for event in result.events if matches(event, dict(verdict="deny", **wanted))}
        assert f"left out {wanted['op']} {path}" in result.stderr and path in result.text
    assert set(result.entries) == {"default"}
    assert outside(script + " 2>/dev/null", project) == ".ssh/id_ed25519"


def test_a_denied_address_is_not_dialled_after_a_local_one(project, servers):
    script = f"echo hello | socat -t 30 - tcp4:two-faced.test:{internet.ECHO} || true"
    denial = policy_file({"network": {"deny": [f"[{internet.NEAR6}]"]}})
    assert learn(script, project, "-p", "default").stdout == "hello\n"
    assert learn(script, project, "-p", "default", "-p", denial).stdout == ""


def test_never_a_way_out_a_credential_or_the_home(project, home):
    with socket.socket(socket.AF_UNIX) as docker, socket.socket(socket.AF_UNIX) as database:
        for server, name in [(docker, "docker.sock"), (database, "db.sock")]:
            server.bind(str(home / name))
            server.listen()
            (home / name).chmod(0o777)
        result = learn("""for name in docker db; do socat -u /dev/null unix:$HOME/$name.sock; done
            cd; touch one two three four .bashrc .ssh/authorized_keys .""", project, "-p", policy_file({}))
    assert result.returncode == 0, result.stderr
    assert {entry for entry in result.entries if entry.startswith("~")} == {
        "~/db.sock", "~/one", "~/two", "~/three", "~/four"}
    for reason in ["docker.sock: it leads out", "authorized_keys: it is a credential",
                   ".bashrc: what is written there"]:
        assert reason in result.stderr


@pytest.mark.slow
def test_limited_reading_and_the_options_carry_over(project):
    job = "cat README; ls /opt >/dev/null; mkdir -p build; cp README build/"
    result = learn(job, project, "-p", policy_file({"files": {"read": []}}), "--deny", "private", "--allow", "a.test")
    assert {"/usr", "{root}/build", "private", "a.test"} <= set(result.entries) and "/" not in result.entries
    assert works(job, project, "-p", "learned.yaml").stdout == "x"
    assert inside("cat ~/notes", project, "-p", "learned.yaml").returncode == 1


@pytest.mark.slow
def test_lost_events_make_it_incomplete(project):
    flood = """python3 -Sc 'import os; path = os.path.expanduser("~/" + "n" * 250); os.close(os.open(path, os.O_CREAT))
print("ready", flush=True); input()
for number in range(6000): os.utime(path)
print("done", flush=True)'"""
    with popen(flood, project, "-o", "learned.yaml", verb="learn") as run:
        assert run.stdout.readline() == "ready\n"
        run.send_signal(signal.SIGSTOP)
        print(file=run.stdin, flush=True)
        assert run.stdout.readline() == "done\n"
        run.send_signal(signal.SIGCONT)
        assert "events were lost, so the policy is incomplete" in run.stderr.read()
    assert "# INCOMPLETE" in (project / "learned.yaml").read_text()


def test_the_output_is_out_of_the_sandboxs_reach(project, home):
    result = learn("ln -s ~/notes learned.yaml || exit 3", project)
    assert result.returncode == 3 and "exited with 3" in result.stderr and (home / "notes").read_text() == "notes"

    make_tree(project, "planted -> " + str(home / "notes"), "aside -> " + str(home))
    for output, cause in [("planted", "not a plain file"), ("aside/notes", "symbolic link"),
                          ("none/p", "No such file"), ("learned.yaml", "needs another name")]:
        result = inside("touch ran", project, "-p", "learned.yaml", "-o", output, verb="learn")
        assert result.returncode == 125 and cause in result.stderr
    assert not (project / "ran").exists() and (home / "notes").read_text() == "notes"


@pytest.mark.slow
def test_tighten_keeps_what_a_real_log_used(project, servers):
    (project / "wide.yaml").write_text(
        "version: 1\ninclude: [default]\nnetwork:\n  allow:\n"
        "    - web.test # ours\n    - evil.test\n    - '*.wild.test'\n")
    job, log = f"{CURL} https://web.test/ http://web.test/", temporary_path(".jsonl")

    def tighten(events):
        log.write_text("".join(json.dumps(event) + "\n" for event in events))
        return as_dev("tighten", "wide.yaml", log, cwd=project)

    events = works(job, project, "-p", "wide.yaml").events
    result = tighten([event for event in events if event.get("verdict") != "deny"])
    assert result.stdout == "version: 1\ninclude: [default]\nnetwork:\n  allow:\n    - web.test # ours  # uses: 2\n"
    assert "evil.test: never used; dropped" in result.stderr and "no refusal at all" in result.stderr

    (project / "tight.yaml").write_text(result.stdout)
    works(job, project, "-p", "tight.yaml")
    refused = inside(f"{CURL} http://evil.test/", project, "-p", "tight.yaml")
    assert any(event.get("host") == "evil.test" for event in refused.refusals)
    assert "no refusal" not in tighten(events + refused.events).stderr
    assert tighten([]).returncode == 1


def test_imported_settings_mean_the_same_in_the_kernel(project, home, servers):
    make_tree(project, "locked/file")
    settings = {"filesystem": {"denyRead": ["/home", str(project)], "allowRead": ["~/notes"],
                               "allowWrite": ["out", "locked/in"], "denyWrite": ["locked"]},
                "network": {"allowedDomains": ["web.test"], "deniedDomains": []}}
    (project / "srt.json").write_bytes(json.dumps(settings, indent=1).replace("\n", "\r\n").encode("utf-16"))
    imported = as_dev("import", "srt", "srt.json", cwd=project)
    assert imported.returncode == 0 and "carried over: filesystem.denyRead" in imported.stderr
    policy = temporary_path(".yaml")
    policy.write_text(imported.stdout)

    result = works(f"cat ~/notes; mkdir out; touch out/a; head -1 </dev/tcp/web.test/{internet.GREETER}",
                   project, "-p", policy)
    assert result.stdout == "noteshello\n"
    for script, message, path in [("cat ~/.ssh/id_ed25519", "No such file", home / ".ssh/id_ed25519"),
                                  ("mkdir locked/in", "Permission denied", project / "locked/in")]:
        result = inside(script, project, "-p", policy)
        assert message in result.stderr
        assert any(event["path"] == str(path) or isolation.is_lookup_above(event, {"path": path})
                   for event in result.refusals)
        outside(script, project)


def test_check_warns_and_still_succeeds(project):
    policy = policy_file({"files": {"write": ["~"]}, "network": {"sockets": ["/var/run/docker.sock"]}})
    result = cordon("check", policy, cwd=project)
    assert result.returncode == 0 and "warning" not in result.stdout
    assert [line.split(": ")[1] for line in result.stderr.splitlines()] == ["warning"] * 3
