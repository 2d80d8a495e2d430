"""Each remedy, followed to the letter, makes the same job work: as the printed options, and as a policy."""

import collections
import json
import pathlib
import re
import socket

import pytest

import calls
import internet
import sites
from harness import make_tree, remove, temporary_path
from internet import ECHO, FAR4
from projects import as_dev, inside, outside, repository, works

pytestmark = pytest.mark.long

# `base` is what the job's policy has besides `default`. `option` is what the summary has to offer.
Job = collections.namedtuple("Job", "script option base", defaults=[{}])

REPLACE = "t={0}.tmp.$$.$RANDOM; echo new >$t; mv $t {0}"
UNIX = "python3 -Sc 'import socket; socket.socket(socket.AF_UNIX).connect(\"{}\")'"
LISTEN = "python3 -Sc 'import socket; socket.create_server((\"{}\", 0))'"
JOBS = {
    "write": Job("echo x >>~/notes/n.txt", "--write /home/dev/notes/n.txt"),
    "create": Job("echo x >~/notes/Makefile", "--write /home/dev/notes/Makefile"),
    "make a tree": Job("mkdir -p ~/.tool/a/b; echo x >~/.tool/a/b/c", "--write /home/dev/.tool"),
    "remove": Job("rm -f ~/notes/n.txt", "--write /home/dev/notes/n.txt"),
    "attribute": Job("chmod 600 ~/notes/n.txt", "--write /home/dev/notes/n.txt"),
    "rename": Job("mv ~/notes/n.txt ~/notes/m.txt", "--write /home/dev/notes/n.txt --write /home/dev/notes/m.txt"),
    "link": Job("ln ~/notes/n.txt ~/notes/m.txt", "--write /home/dev/notes/n.txt --write /home/dev/notes/m.txt"),
    "replace": Job(REPLACE.format("~/notes/n.txt"), "--write '/home/dev/notes/n.txt*'"),
    "replace in the home": Job(REPLACE.format("~/.tool.json"), "--write '/home/dev/.tool.json*'"),
    "lock file": Job("cp README ~/.tool.json.lock; mv ~/.tool.json{.lock,}", "--write '/home/dev/.tool.json*'"),
    "sed": Job("sed -i s/n/m/ ~/notes/n.txt", "--write /home/dev/notes"),
    "mktemp": Job("mv $(mktemp -p ~/notes) ~/notes/n.txt", "--write /home/dev/notes"),
    # Under gVisor a pid may have one digit, which does not look like one.
    "pid": Job("echo x >~/notes/job-0$$.log", "--write /home/dev/notes"),
    "nothing but a pid": Job("echo x >~/notes/0$$", "--write /home/dev/notes"),
    "pid in the home": Job("echo x >~/job-0$$.log", "--write '/home/dev/job-*.log'"),
    "odd name": Job("echo x >>~/notes/odd*", r"--write $'/home/dev/notes/odd \\*\'\x1b'"),
    "the host's file in /tmp": Job("echo x >>/tmp/remedy/n.txt", "--write /tmp/remedy/n.txt"),
    "the project's secret": Job("cat .env", "--except {project}/.env"),
    "locked": Job("echo x >.git/hooks/pre-push", "--except {project}/.git/hooks/pre-push"),
    "locked by name": Job(REPLACE.format(".envrc"), "--except {project}/.envrc"),
    "denied by the team": Job("cat ~/notes/n.txt", "--except /home/dev/notes/n.txt",
                              {"files": {"deny": ["~/notes/n.txt"]}}),
    "a denied directory": Job("ls ~/notes", "--except /home/dev/notes/", {"files": {"deny": ["~/notes/"]}}),
    "a denied pattern": Job("echo x >state.tmp.$$0", "--except '{project}/state.tmp.*'",
                            {"files": {"deny": ["state.tmp*"]}}),
    "denied and unlisted": Job("echo x >>~/notes/n.txt", "--except /home/dev/notes/n.txt --write /home/dev/notes/n.txt",
                               {"files": {"deny": ["~/notes"]}}),
    "read": Job("cat ~/notes/n.txt", "--read /home/dev/notes/n.txt",
                {"files": {"read": ["/usr", "/etc", "/src", "/opt", "/proc"]}}),
    "socket": Job(UNIX.format("/run/remedy/server"), "--socket /run/remedy/server"),
    "abstract socket": Job(UNIX.format(r"\0remedy"), "--socket @remedy"),
    "name": Job("curl -sS web.test", "--allow web.test"),
    "name for ssh": Job(f"ssh -F none -i {sites.ROOT}/user_key -o UserKnownHostsFile=/dev/null "
                        "-o StrictHostKeyChecking=no web.test true", "--allow web.test:22"),
    "port": Job(f"echo >/dev/tcp/echo.test/{ECHO}", f"--allow echo.test:{ECHO}", {"network": {"allow": ["echo.test"]}}),
    "address": Job(f"echo >/dev/tcp/{FAR4}/{ECHO}", f"--allow {FAR4}:{ECHO}"),
    "datagram": Job(f"echo >/dev/udp/{FAR4}/{ECHO}", f"--allow {FAR4}:{ECHO}"),
    "the host's server": Job("echo >/dev/tcp/127.0.0.1/7300", "--allow localhost:7300"),
    "private address": Job(f"exec 3<>/dev/tcp/private.wild.test/{ECHO}; echo x >&3; read -ru3",
                           f"--allow {internet.PRIVATE}:{ECHO}", {"network": {"allow": [f"*.wild.test:{ECHO}"]}}),
    "listen": Job(LISTEN.format("127.0.0.1"), "--listen loopback", {"network": {"listen": "none"}}),
    "listen to all": Job(LISTEN.format(internet.HOST4), "--listen any"),
}

# These work too, but programs are not offered them, and people are first told the safe way.
UNSAFE = {
    "private key": ("cat ~/.ssh/id_ed25519", "ssh: {sign: [git]", "copy the private key"),
    "token": ("cat ~/.netrc", "`credentials`", "copy the secret"),
    "host cache": ("mkdir -p ~/.m2/repository", "{cache}", "Maven's cache later runs outside"),
    "start-up file": ("echo x >>~/.bashrc", "yourself", "a shell start-up file"),
    "docker": (UNIX.format("/run/remedy/docker.sock"), "outside", "through Docker"),
}


@pytest.fixture(scope="module")
def host_servers(servers):
    directory = make_tree(pathlib.Path("/run/remedy"))
    listeners = [calls.serve("127.0.0.1", 7300, socket.SOCK_STREAM, socket.SO_REUSEADDR)]
    for address in ["\0remedy", f"{directory}/server", f"{directory}/docker.sock"]:
        listeners.append(socket.socket(socket.AF_UNIX))
        listeners[-1].bind(address)
        listeners[-1].listen(100)
    for path in directory.iterdir():
        path.chmod(0o777)
    yield
    for listener in listeners:
        listener.close()
    remove(directory)


@pytest.fixture
def project(unprivileged_runs, work, home, host_servers):
    repository(work, {"README": "x"})
    make_tree(pathlib.Path("/tmp/remedy"))
    yield make_tree(work, ".env", ".git/hooks/")
    remove(pathlib.Path("/tmp/remedy"))


def reset(project, home):
    outside("rm -rf ~/notes ~/.tool* ~/.m2 ~/job-* .envrc .git/hooks/pre-push", project)
    make_tree(home, "notes/n.txt", "notes/odd *'\x1b", ".ssh/id_ed25519", ".netrc", ".bashrc")
    make_tree(pathlib.Path("/tmp/remedy"), "n.txt")


def write_policy(text):
    path = temporary_path(".yaml")
    path.write_text(text)
    return path


def refused_run(script, project, base):
    """Returns the summary, the options that it offers, and what `why --json` said."""
    result = inside('bash -ec "$JOB" >/dev/null && exit 99; cordon why --json', project, "-p", base, JOB=script)
    assert result.returncode == 0, result.stderr
    summary = result.stderr.partition("cordon: refused:\n")[2]
    return summary, " ".join(dict.fromkeys(re.findall(r"allow with (.*)", summary))), json.loads(result.stdout)


def words_of(options, project):
    return outside(f"printf '%s\\0' {options}", project).split("\0")[:-1]


@pytest.mark.parametrize("kind", JOBS)
def test_a_remedy_works_as_an_option_and_as_a_policy_line(project, home, kind):
    job = JOBS[kind]
    base = write_policy(json.dumps({"version": 1, "include": ["default"], **job.base}))
    reset(project, home)
    summary, options, why = refused_run(job.script, project, base)
    remedy = why["refusals"][-1].get("remedy") or pytest.fail(summary)
    assert options == remedy["option"] == job.option.format(project=project), summary
    assert words_of(options, project) == remedy["arguments"]

    reset(project, home)
    works(job.script, project, "-p", base, *remedy["arguments"])
    reset(project, home)
    works(job.script, project, "-p", write_policy(f"version: 1\ninclude: [{base}]\n{remedy['policy']}\n"))


@pytest.mark.parametrize("kind", UNSAFE)
def test_an_unsafe_remedy_comes_after_the_safe_way_and_its_cost(project, home, kind):
    script, safe_way, cost = UNSAFE[kind]
    reset(project, home)
    summary, options, why = refused_run(script, project, "default")
    assert summary.index("the safe way") < summary.rindex(safe_way, 0, summary.index("or, though"))
    assert summary.index("or, though") < summary.index(cost) < summary.index("allow with")
    assert why["refusals"] and not any("remedy" in refusal for refusal in why["refusals"])

    option, value = words_of(options, project)
    works(script, project, option, value)
    section, key = ("network", "sockets") if option == "--socket" else ("files", option[2:])
    reset(project, home)
    works(script, project, "-p", write_policy(json.dumps({"version": 1, "include": "default", section: {key: value}})))


def test_the_remedy_for_a_limit(project):
    base = write_policy("version: 1\ninclude: default\nlimits: {time: 0.3s}")
    result = make_tree(temporary_path("")) / "result.json"
    assert inside("sleep 600", project, "-p", base, "--result", result).returncode == 124
    remedy = json.loads(result.read_text())["refusals"][0]["remedy"]
    assert remedy["warning"]
    works("sleep 0.6", project, "-p", base, *remedy["arguments"])
    works("sleep 0.6", project, "-p", write_policy(f"version: 1\ninclude: [{base}]\n{remedy['policy']}\n"))


def test_a_signed_commit_is_told_of_the_ssh_key_first(project, home):
    outside("""mkdir -p ~/.ssh; ssh-keygen -qt ed25519 -N '' -f ~/.ssh/id_ed25519
        git config gpg.format ssh; git config user.signingkey ~/.ssh/id_ed25519.pub""", project)
    result = inside("git commit -qS --allow-empty -m signed", project)
    assert result.returncode and result.stderr.index("ssh: {sign: [git]") < result.stderr.index("--except")
    outside("git commit -qS --allow-empty -m signed", project)


@pytest.mark.parametrize("script, policy, advice", [
    ("curl -sS evil.test", "deny.yaml", "which no option lifts"),
    ("touch ~/.local/state/cordon/x", "default", "never writable"),
])
def test_no_option_is_offered_where_none_would_work(project, home, script, policy, advice):
    make_tree(home, ".local/state/cordon/")
    (project / "deny.yaml").write_text("version: 1\ninclude: default\nnetwork: {deny: evil.test}\n")
    summary, offered, why = refused_run(script, project, policy)
    assert advice in summary and not offered and "remedy" not in why["refusals"][0]


def test_learn_writes_an_exception_that_works(project):
    assert inside("cat .env", project, "-o", "p.yaml", "--except", ".env", verb="learn").returncode == 0
    assert works("cat .env", project, "-p", "p.yaml").stdout == ".env"


def test_an_exception_wins_a_tie_only_from_a_file_nearer_to_the_user(project):
    def verdict(*policies):
        options = [word for policy in policies for word in ["-p", policy]]
        return as_dev("explain", *options, "read", "README", cwd=project).stdout.split()[0]

    deny = write_policy("version: 1\nfiles: {deny: README}")
    lift = write_policy("version: 1\nfiles: {except: README}")
    assert verdict(write_policy(f"{lift.read_text()}\ninclude: {deny}")) == "allow"
    assert verdict(write_policy(f"{deny.read_text()}\ninclude: {lift}")) == "deny"
    assert verdict(deny, lift) == verdict(lift, deny) == "deny"


def test_why_tells_of_sudo(project):
    result = inside("sudo -n true || cordon why", project)
    assert "exec /usr/bin/sudo (set-id program)" in result.stdout and "run that step outside" in result.stdout
    assert "run that step outside" in result.stderr
    outside("sudo -n true", project)


def test_allowing_a_socket_keeps_the_variable_that_names_it(project):
    script = 'echo "$SSH_AUTH_SOCK|$DOCKER_HOST"'
    variables = dict(SSH_AUTH_SOCK="/run/remedy/server", DOCKER_HOST="unix:///run/remedy/docker.sock")
    assert works(script, project, **variables).stdout == "|\n"
    assert works(script, project, "--socket", "/run/remedy/server", **variables).stdout == "/run/remedy/server|\n"
    assert works(script, project, "--socket", "/run/remedy/docker.sock", **variables).stdout == (
        "|unix:///run/remedy/docker.sock\n")
    own_drop = write_policy("version: 1\nenv: {drop: SSH_AUTH_SOCK}\nnetwork: {sockets: /run/remedy/server}")
    assert inside(script, project, "-p", own_drop, **variables).stdout.startswith("|")


def test_explain_as_json(project):
    refused = as_dev("explain", "--json", "connect", "example.test:22", cwd=project)
    assert refused.returncode == 1 and json.loads(refused.stdout) == {
        "verdict": "deny", "rule": "builtin:unlisted", "advice": "allow with --allow example.test:22",
        "remedy": {"option": "--allow example.test:22", "arguments": ["--allow", "example.test:22"],
                   "policy": 'network: {allow: ["example.test:22"]}'}}
    denied = json.loads(as_dev("explain", "--json", "--deny", "README", "read", "README", cwd=project).stdout)
    assert (denied["key"], denied["entry"]) == ("files.deny", "README") and denied["remedy"]["warning"]
    allowed = as_dev("explain", "--json", "write", "README", cwd=project)
    assert allowed.returncode == 0 and json.loads(allowed.stdout).keys() == {"verdict", "rule", "key", "entry"}
