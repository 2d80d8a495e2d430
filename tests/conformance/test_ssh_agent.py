"""The `ssh` key, with real ssh-agent, ssh, sshd and git."""

import base64
import os
import pathlib
import socket
import struct
import subprocess
from errno import EACCES

import pytest

import calls
import sites
from harness import Sandbox, as_user, background, cordon, make_tree, matches, policy_file, run, sh, wait_for
from internet import ENTER, NEAR4

OTHER_PORT = 2222
SIGN = "echo text | ssh-keygen -q -Y sign -f ~/.ssh/key.pub -n"
SSH = "ssh -o BatchMode=yes"
FAILURE = b"\x05"


def as_dev(script, environment, **options):
    return sh(script, **{**as_user("dev"), "env": environment}, **options)


@pytest.fixture
def agent(servers, home):
    """dev's environment. Its agent holds the key that the servers take, and no file of dev's does."""
    path = make_tree(home, ".ssh/") / "agent"
    environment = {**as_user("dev")["env"], "SSH_AUTH_SOCK": str(path)}
    with background(["ssh-agent", "-Da", path], stdout=subprocess.DEVNULL, **as_user("dev")):
        wait_for(path.exists)
        as_dev(f"""ssh-add -q - <{sites.ROOT}/user_key; ssh-add -L >~/.ssh/key.pub
            echo web.test $(cat {sites.ROOT}/host_key.pub) >~/.ssh/known_hosts; ssh-keygen -qH 2>&1""", environment)
        yield environment


@pytest.fixture
def other_server(request, agent, home, tmp_path):
    """A second sshd, with another host key, which takes the same user's key."""
    sh(f"""ssh-keygen -qN '' -f key -t {getattr(request, "param", "ed25519")}
        echo [web.test]:{OTHER_PORT} $(cat key.pub) >>{home}/.ssh/known_hosts""", cwd=tmp_path)
    (tmp_path / "config").write_text(f"HostKey {tmp_path}/key\nAuthorizedKeysFile {sites.ROOT}/user_key.pub\n"
                                     f"StrictModes no\nListenAddress {NEAR4}:{OTHER_PORT}\n")
    with background([*ENTER, "/usr/sbin/sshd", "-D", "-f", tmp_path / "config"]):
        wait_for(lambda: sites.is_up(NEAR4, OTHER_PORT))
        yield f"{SSH} -p {OTHER_PORT} web.test echo in"


def uses(events):
    return [(event["verdict"], event["method"], event.get("host")) for event in events if event["op"] == "request"]


@pytest.mark.long
def test_git_clones_signs_and_pushes(agent, work, home):
    as_dev("""git init -q --bare ~/app.git; git config --global gpg.format ssh; git config --global commit.gpgsign true
        git config --global user.signingkey ~/.ssh/key.pub; echo "* $(cat ~/.ssh/key.pub)" >~/signers
        git config --global gpg.ssh.allowedSignersFile ~/signers""", agent)
    result = run("git clone -q web.test:app.git && cd app && git commit -qm signed --allow-empty && git push -q origin "
                 "HEAD:main", policy={"include": ["default"], "ssh": {"sign": ["git"], "hosts": ["web.test"]}},
                 cwd=work, env=agent)
    assert result.returncode == 0, result.stderr
    assert as_dev("git -C ~/app.git log --format=%G? main", agent) == "G\n"
    assert uses(result.events) == [("allow", "login", "web.test"), ("allow", "sign", None),
                                   ("allow", "login", "web.test")]
    fingerprint = as_dev("ssh-add -l", agent).split()[1]
    assert all(fingerprint in event["detail"] and event["credential"] == "ssh"
               for event in result.events if event["op"] == "request")


@pytest.mark.long
def test_the_recipe_for_a_user_of_gpg(agent, work):
    as_dev("""git init -q; git config --global commit.gpgsign true; git config --global user.signingkey 0123ABCD
        cp ~/.ssh/key.pub ~/.ssh/id_ed25519.pub""", agent, cwd=work)
    settings = {"GIT_CONFIG_PARAMETERS": "'gpg.format=ssh' 'user.signingkey=~/.ssh/id_ed25519.pub'"}
    result = run("git commit -qm signed --allow-empty && git cat-file commit HEAD", cwd=work, env=agent,
                 policy={"include": ["default"], "ssh": {"sign": ["git"]}, "env": {"set": settings}})
    assert "BEGIN SSH SIGNATURE" in result.stdout, result.stderr


@pytest.mark.long
def test_commits_are_signed_with_gpg_afterwards(agent, work):
    try:
        as_dev("""name="$(git var GIT_COMMITTER_IDENT | cut -d'>' -f1)>"
            gpg -q --batch --passphrase '' --quick-gen-key "$name" ed25519
            git init -qb main; git config --global commit.gpgsign true
            git commit -qm start --allow-empty; git switch -qc fix""", agent, cwd=work)
        script = "echo fixed >file; git add file; git commit -qm fix"
        assert "gpg failed to sign" in run(script, "-p", "default", cwd=work, env=agent).stderr
        result = run(script, cwd=work, env=agent, policy={
            "include": ["default"], "env": {"set": {"GIT_CONFIG_PARAMETERS": "'commit.gpgsign=false'"}}})
        assert result.returncode == 0, result.stderr
        show = "git log -1 --format=%s%G?"
        assert as_dev(f"{show}; git rebase -q --force-rebase --gpg-sign main; {show}", agent,
                      cwd=work) == "fixN\nfixG\n"
    finally:
        as_dev("gpgconf --kill gpg-agent", agent)


def test_only_listed_namespaces_are_signed_and_the_agent_cannot_be_changed(agent, work):
    result = run(f"{SIGN} git; {SIGN} file; ssh-add -D; ssh-keygen -qN '' -t ed25519 -f new; ssh-add new",
                 policy={"files": {"write": ["."]}, "ssh": {"sign": ["git"]}}, cwd=work, env=agent)
    assert result.stdout.count("BEGIN SSH SIGNATURE") == 1
    assert any(matches(event, dict(method="sign", detail="ssh.sign does not list file")) for event in result.refusals)
    assert ("deny", "agent", None) in uses(result.events)
    assert len(as_dev("ssh-add -l", agent).splitlines()) == 1
    assert "BEGIN SSH SIGNATURE" in as_dev(f"{SIGN} file", agent)


@pytest.mark.long
def test_a_host_that_is_reachable_but_not_listed_gets_no_login(agent, other_server, work):
    result = run(other_server, "--allow", f"web.test:{OTHER_PORT}", policy={"ssh": {"hosts": ["web.test"]}}, cwd=work,
                 env=agent)
    assert result.returncode == 255 and uses(result.events) == [("deny", "login", None)]
    assert "the server's key is not that of any host in ssh.hosts" in result.stderr
    assert as_dev(other_server, agent) == "in\n"


@pytest.mark.long
@pytest.mark.parametrize("other_server", ["rsa -b 2048", "ecdsa -b 256", "ecdsa -b 521"], indirect=True)
def test_other_kinds_of_host_key(agent, other_server, work):
    result = run(other_server, policy={"ssh": {"hosts": [f"web.test:{OTHER_PORT}"]}}, cwd=work, env=agent)
    assert result.stdout == "in\n"


@pytest.mark.long
def test_a_forwarded_agent_signs_nothing(agent, work):
    script = f"{SSH} -A web.test '{SIGN} git'"
    result = run(script, policy={"ssh": {"sign": ["git"], "hosts": ["web.test"]}}, cwd=work, env=agent)
    assert not result.stdout and "the agent may not be forwarded" in result.stderr
    assert "BEGIN SSH SIGNATURE" in as_dev(script, agent)


def string(data):
    return struct.pack(">I", len(data)) + data


def blob(path):
    return base64.b64decode(pathlib.Path(path).read_text().split()[1])


def ask(path, *requests):
    """The type of the answer to each request."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(path or os.environ["SSH_AUTH_SOCK"])
        connection.sendall(b"".join(map(string, requests)))
        stream = connection.makefile("rb")
        return [stream.read(struct.unpack(">I", stream.read(4))[0])[:1] for _ in requests]


def test_a_login_needs_the_servers_own_signature(agent, work):
    key, real = blob(sites.ROOT / "user_key.pub"), agent["SSH_AUTH_SOCK"]
    login = (string(bytes(32)) + b"\x32" + string(b"dev") + string(b"ssh-connection") + string(b"publickey") + b"\1"
             + string(b"ssh-ed25519") + string(key))
    sign_login, sign_other = (b"\x0d" + string(key) + string(data) + bytes(4) for data in [login, b"anything"])
    bind = (b"\x1b" + string(b"session-bind@openssh.com") + string(blob(sites.ROOT / "host_key.pub"))
            + string(bytes(32)) + string(string(b"ssh-ed25519") + string(bytes(64))) + b"\0")

    with Sandbox({"ssh": {"sign": ["git"], "hosts": ["web.test"]}}, cwd=work, env=agent) as sandbox:
        for requests, why in [([sign_login], "the client has not proved which server this is, as OpenSSH 8.9 does"),
                              ([bind, sign_login], "the server has not signed this session"),
                              ([sign_other], "this is neither a login nor a signed file"),
                              ([b"", b"\x0d\xff"], "malformed signature request")]:
            assert sandbox.call(lambda: ask(None, *requests, b"\x0b")) == [FAILURE] * len(requests) + [b"\x0c"]
            sandbox.logs(verdict="deny", op="request", detail=why)
        assert sandbox.control(lambda: ask(real, sign_login, sign_other)) == [b"\x0e", b"\x0e"]
        sandbox.refuses(lambda: ask(real, b"\x0b"), EACCES, op="unix", path=real)

        assert cordon("grant", sandbox.id, "--allow", "echo.test", **as_user("dev")).returncode == 0
        assert sandbox.call(lambda: ask(None, b"\x0b")) == [b"\x0c"]
        sandbox.allows(lambda: calls.dial("web.test", 22).close())


def test_what_stops_the_start(agent, work):
    def complaint(ssh, *options, env=agent):
        result = run("true", *options, policy={"ssh": ssh}, cwd=work, env=env)
        assert result.returncode == 125
        return result.stderr

    assert "SSH_AUTH_SOCK is not set" in complaint({"sign": ["git"]}, env=as_user("dev")["env"])
    assert "has a key for echo.test" in complaint({"hosts": ["echo.test"]})
    assert "can change /home/dev/.ssh/known_hosts" in complaint({"hosts": ["web.test"]}, "--write", "~/.ssh")
    as_dev(f"echo @revoked '*' $(cat {sites.ROOT}/host_key.pub) >>~/.ssh/known_hosts", agent)
    assert "has a key for web.test" in complaint({"hosts": ["web.test"]})
    for host, why in [("*.test", "several servers"), ("git@web.test", "has a user")]:
        assert why in cordon("check", policy_file({"ssh": {"hosts": [host]}})).stderr
