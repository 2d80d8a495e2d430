"""`cordon log` on audit files: who did it, the filters, the summary, and the policy that it proposes."""

import json
import pwd
import random
import resource
import subprocess

import pytest
from product import CORDON

BOT, SESSION = "/agents.slice/bot.service/child", "/user.slice/user-4242.slice/session-3.scope"
HOME = pwd.getpwuid(0).pw_dir


def event(**fields):
    usual = {"v": 1, "time": "2026-12-25T10:00:00.000000Z", "sandbox": "agents", "policy": "agents",
             "verdict": "would-deny", "op": "write", "rule": "builtin:unlisted", "uid": 0, "cgroup": BOT}
    return {key: value for key, value in (usual | fields).items() if value is not None}


def lost(count, **fields):
    return event(**dict(verdict=None, op="lost", rule=None, uid=None, cgroup=None, count=count) | fields)


def compact(events):
    return "".join(json.dumps(each, separators=",:") + "\n" for each in events)


def log(content, *options, **process):
    return subprocess.run([CORDON, "log", *options, "-"], env={"TZ": "UTC"}, capture_output=True, text=True,
                          input=content if isinstance(content, str) else compact(content), **process)


EVENTS = [event(path="/a"), event(path="/b", uid=4242, cgroup=SESSION, verdict="deny", policy="guard"),
          event(path="/c", cgroup="/cordon-4f2a9c/command", verdict="allow"), lost(5), lost(7, uid=4242)]


def test_a_line_names_the_user_and_the_unit():
    assert [line.split(maxsplit=4)[4] for line in log(EVENTS).stdout.splitlines()] == [
        "write /a, rule builtin:unlisted, user root, unit bot.service",
        "write /b, rule builtin:unlisted, user 4242, unit session-3.scope",
        "write /c, rule builtin:unlisted, user root", "lost x5", "lost x7, user 4242"]
    assert "\x1b" not in log([event(cgroup="/\x1b[2J.service")]).stdout


@pytest.mark.parametrize("options, shown", [
    ("--user root", [0, 2, 3]), ("--user 4242", [1, 3, 4]), ("--unit bot", [0, 3, 4]),
    ("--unit bot.service", [0, 3, 4]), ("--unit user.slice", [1, 3, 4]), ("--unit agents", [3, 4]),
    ("--unit ot.service", [3, 4]), ("--verdict deny", [1, 3, 4]), ("--policy guard", [1]),
    ("--user root --verdict allow", [2, 3])])
def test_filters_hide_no_loss_that_may_be_theirs(options, shown):
    assert log(EVENTS, "--json", *options.split()).stdout == compact(EVENTS[index] for index in shown)


@pytest.mark.parametrize("options, cause", [
    ("--user no-such-user", "there is no user"), ("--summary -f", "never ends"),
    ("--propose --json", "prints a policy")])
def test_wrong_usage(options, cause):
    result = log("", *options.split())
    assert result.returncode == 2 and cause in result.stderr


@pytest.mark.parametrize("garbage", ["x" * (3 << 20), '{"v":1,"path":"' + "x" * (3 << 20), '{"v":' * (1 << 20),
                                     '{"a":' + "[" * 3000], ids=["text", "string", "objects", "arrays"])
def test_a_garbled_line_of_any_size_costs_only_itself(garbage):
    result = log(f"{compact(EVENTS)}{garbage}\n{compact(EVENTS)}what\n", "--json")
    assert (result.returncode, result.stdout) == (1, compact(EVENTS) * 2)
    assert [line.split(":")[2] for line in result.stderr.splitlines()] == ["6", "12"]


def test_the_summary():
    secret = dict(op="read", path="/srv/key", rule="guard.yaml:9", verdict="deny")
    result = log([event(**secret, count=40), event(**secret, uid=4242, time="2026-12-31T23:59:01.000000Z"),
                  *[event(op="connect", host="a.example", addr=f"192.0.2.{n}", port=443) for n in range(3)],
                  event(op="connect", addr="2001:db8::1", port=22, uid=None), event(verdict="allow"), lost(9)],
                 "--summary")
    assert (result.returncode, result.stdout) == (0, """\
41 deny and 4 would-deny, from 2026-12-25T10:00Z to 2026-12-31T23:59Z; 9 more events were lost.

 REFUSALS  RULE
       41  guard.yaml:9      by root, 4242  on read /srv/key
        4  builtin:unlisted  by root, -  on connect a.example:443 +1

 REFUSALS  USER
       43  root  on read /srv/key +1
        1  -     on connect [2001:db8::1]:22
        1  4242  on read /srv/key

 REFUSALS  TARGET
       41  read /srv/key             by root, 4242  under guard.yaml:9
        3  connect a.example:443     by root  under builtin:unlisted
        1  connect [2001:db8::1]:22  by -  under builtin:unlisted
""")
    assert log([], "--summary").stdout == "0 deny and 0 would-deny.\n"
    assert "\x1b" not in log([event(path="/\x1b[2J", rule="\x1b")], "--summary").stdout
    unread = subprocess.run([CORDON, "log", "--summary", "/absent"], capture_output=True)
    assert (unread.returncode, unread.stdout) == (1, b"")


def test_the_fast_scan_agrees_with_the_parser():
    """A space after the brace leaves an event to the parser."""
    choose = random.Random(1).choice
    values = ['""', '"/a"', '"deny"', '"lost"', r'"a\"b"', r'"\u00e9"', '"é"', '"\t"', '"}"', "0", "7", "007", "-1",
              "1.5", "1e2", "9" * 15, "9" * 16, "null", "[]", '"' + "x" * 9000 + '"', '"2026-12-25T10:00:61.000000Z"',
              '"2026-12-25T10:00:30.000000Z"', '"2026-02-30T10:00:30.000000Z"', "", '"a" ', '"a","b"']
    keys = ["time", "verdict", "op", "path", "host", "port", "rule", "uid", "count", "cgroup", "other", "", "pat"]
    lines = [compact([event(path="/p")])[1:-2] + "".join(f',"{choose(keys)}":{choose(values)}' for _ in range(2)) + "}"
             for _ in range(5000)]
    for options in ["--summary", "--json"], ["--since", "2026-12-25T10:00:10Z"], []:
        scanned, parsed = (log("".join(f"{start}{line}\n" for line in lines), *options) for start in ("{", "{ "))
        assert scanned.stdout == parsed.stdout != "" and scanned.stderr.count("\n") == parsed.stderr.count("\n")


def test_the_summary_counts_all_in_bounded_memory():
    content = compact([event(path="/@/" + "x" * 4000)])
    result = log("".join(content.replace("@", str(number)) for number in range(40000)), "--summary", "--json",
                 preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (200 << 20, 200 << 20)))
    summary = json.loads(result.stdout)
    assert summary["would-deny"] == summary["rules"]["top"][0]["count"] == summary["users"]["top"][0]["count"] == 40000
    assert summary["targets"]["top"][0]["target"] == "write (too many targets to tell apart)"


def test_an_audit_mode_log_leads_to_the_policy(tmp_path):
    needed = [*[event(op="create", path=f"/srv/bot/state/{name}") for name in ("a", "b", "c", "deep/d")],
              event(path="/srv/bot/state-2"), event(path=f"{HOME}/notes/today", count=3),
              event(op="rename", path="/srv/in/one", new_path="/srv/out/one"),
              *[event(path=f"{HOME}/{name}") for name in "xyz"], event(path="/srv/star/*"),
              event(op="resolve", host="git.example"), event(op="connect", host="git.example", port=22),
              event(op="connect", host="api.example", addr="192.0.2.1", port=443),
              event(op="connect", addr="192.0.2.9", port=5432), event(op="unix", path="/run/bot/socket")]
    unsafe = [event(path=f"{HOME}/.bashrc"), event(op="unix", path="/run/docker.sock"), event(op="attr", path=HOME),
              event(op="connect", addr="169.254.169.254", port=80), event(op="connect", host="*.example", port=443),
              event(op="read", path="/srv/key", rule="agents.yaml:7"), event(path="/\n- /etc/../x")]
    result = log([*needed, *unsafe, lost(2)], "--propose")
    (tmp_path / "more.yaml").write_text(result.stdout)
    (tmp_path / "agents.yaml").write_text("version: 1\ninclude: [./more.yaml]\nattach: {cgroups: [agents.slice]}\n"
                                          "files: {deny: [/srv/key]}\n")

    def explain(action, target):
        return subprocess.run([CORDON, "explain", "-p", "./agents.yaml", action, target], cwd=tmp_path,
                              env={"HOME": HOME}, capture_output=True).returncode

    def question(each):
        if each["op"] == "connect":
            return "connect", f"{each.get('host', each.get('addr'))}:{each['port']}"
        return {"unix": "connect", "read": "read"}.get(each["op"], "write"), each.get("new_path", each["path"])

    assert [each for each in needed if each["op"] != "resolve" and explain(*question(each)) != 0] == [], result.stdout
    assert explain("write", "/srv/bot/state/later") == 0 and "  - ~/notes/today " in result.stdout
    refused = [*map(question, unsafe[:4]), ("read", "/srv/key"), ("connect", "b.example"), ("connect", "git.example"),
               *[("write", path) for path in ("/srv/bot/other", f"{HOME}/w", "/srv/star/a", "/x", "/etc/passwd")]]
    assert [each for each in refused if explain(*each) != 1] == [], result.stdout
    assert "all that agents.yaml:7 refused" in result.stdout and "2 events were lost" in result.stdout


@pytest.mark.parametrize("events, cause", [([], "nothing was refused"), (EVENTS, "choose one with --policy")])
def test_nothing_to_propose(events, cause):
    result = log(events, "--propose")
    assert (result.returncode, result.stdout) == (1, "") and cause in result.stderr
