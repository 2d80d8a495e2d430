"""`explain`, `why` and a run's summary under attached policies, each beside what the kernel really does."""

import json
import os
import shlex
import subprocess
from errno import EBADF, ENOENT

import pytest

import calls
import daemon_protocol as protocol
from daemons import CGROUPS, CgroupMember, new_cgroup
from harness import CORDON, as_user, cordon, make_tree, run


def said(member, *words):
    """The status, and all that was printed but its last newline."""
    command = shlex.join([CORDON, *words])
    return member.call(lambda: subprocess.getstatusoutput(command))


@pytest.fixture
def guarded(daemon, work):
    make_tree(work, "secret", "trial", "plain", "link -> secret")
    cgroup = new_cgroup()
    daemon.write("trial", [cgroup], default="allow", mode="audit", files={"deny": [work / "trial"]})
    daemon.attach("g", [cgroup], default="allow", files={"deny": [work / "secret"]}, network={"deny": ["192.0.2.9"]})
    return cgroup


def test_a_question_that_could_block_is_refused(daemon, guarded, work):
    explain = protocol.request(protocol.EXPLAIN)
    with CgroupMember(daemon, "g", guarded, cwd=work) as member:
        code, text = member.call(lambda: protocol.ask(protocol.connect(), explain, os.pipe()[0]))
    assert code == EBADF and "not in a memfd" in text


def test_explain(daemon, guarded, work):
    rule = f"{daemon.directory}/g.yaml:11"
    with CgroupMember(daemon, "g", guarded, cwd=work) as member, \
            CgroupMember(daemon, "g", guarded, "root", work) as root:
        member.refuses(lambda: calls.read("link"), ENOENT, op="read", rule=rule)
        denial = 1, f"deny\n{rule}: files.deny: {work}/secret (the attached policy g)"
        assert said(member, "explain", "read", "link") == denial
        assert said(root, "explain", "--user", "dev", "write", "secret") == denial
        status, text = said(member, "explain", "--json", "--allow", "192.0.2.9", "connect", "192.0.2.9")
        assert status == 1 and json.loads(text).items() >= {"attached": "g", "key": "network.deny"}.items()
        status, text = said(member, "explain", "read", "trial")
        assert status == 0 and "only audit mode keeps this from being denied" in text
        assert said(root, "explain", "read", "secret")[0] == 0
    assert cordon("explain", "read", "secret", cwd=work, **as_user("dev")).returncode == 0


def test_why_outside_a_run(daemon, guarded, work):
    with CgroupMember(daemon, "g", guarded, cwd=work) as member, \
            CgroupMember(daemon, "g", guarded, "other", work) as other:
        assert member.errno(lambda: calls.read("secret")) == ENOENT and member.call(lambda: calls.read("trial"))
        status, text = said(member, "why")
        assert status == 0 and f"\n  read {work}/secret by python3" in text and "trial" not in text
        assert [each["attached"] for each in json.loads(said(member, "why", "--json")[1])["refusals"]] == ["g"]
        assert said(other, "why") == (0, "The host's policies have refused nothing here lately.")
    assert "no attached policy" in cordon("why", **as_user("dev")).stderr


def test_a_run_hears_of_the_guards_refusal(daemon, guarded, work):
    os.makedirs(f"{CGROUPS}{guarded}/session")

    def enter():
        calls.write(f"{CGROUPS}{guarded}/session/cgroup.procs", "0", 0)

    result = run(f"cat secret; until {CORDON} why | grep -A1 secret; do sleep 0.1; done", cwd=work, preexec_fn=enter)
    for text in result.stdout, result.stderr:
        assert f"read {work}/secret ({daemon.directory}/g.yaml:11)" in text and "only an administrator" in text
    assert [event["rule"] for event in result.refusals] == ["builtin:attached"]
    assert [event["sandbox"] for event in daemon.events() if event.get("path") == f"{work}/secret"] == ["g"]
