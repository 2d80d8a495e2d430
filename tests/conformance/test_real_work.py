"""Real work under the shipped policies. It has to succeed, and leave the summary empty."""

import contextlib
import pathlib
import urllib.request

import pytest

import isolation
import mirrors
import sites
from harness import make_tree
from projects import WORK, inside, outside, popen, repository, works
from signals import storm

SERVER = """import http.server, sys
server = http.server.HTTPServer(("", 0), http.server.SimpleHTTPRequestHandler)
print(server.server_port, flush=True)
server.serve_forever()
"""


@pytest.fixture(params=["calm", pytest.param("storm", marks=pytest.mark.slow)])
def project(request, unprivileged_runs, work, home):
    make_tree(home, ".ssh/id_ed25519", ".netrc", ".bash_history")
    with storm() if request.param == "storm" else contextlib.nullcontext():
        yield repository(make_tree(work / "app"), {"README": "one\n"})


def hosts_reached(result):
    return {event.get("host") for event in result.events if event["op"] == "connect"}


def test_git(project):
    library = repository(make_tree(project.parent / "library"), {"code": "x"})
    result = works(f"""git checkout -qb topic; echo two >new; git add new; git commit -qm two
        git checkout -q main; echo three >>README; git stash -q; git stash pop -q; git commit -qam three
        git checkout -q topic; git rebase -q main; git gc -q
        git clone -q {library} vendored; rm -rf vendored; git log --format=%s""", project)
    assert result.stdout.split() == ["two", "three", "start"]


@pytest.mark.slow
def test_git_in_a_linked_worktree_with_a_submodule(project):
    library = repository(make_tree(project.parent / "library"), {"code": "x"})
    outside(f"""git worktree add -q ../linked; cd ../linked
        git -c protocol.file.allow=always submodule -q add {library} library; git commit -qm library""", project)
    linked = project.parent / "linked"
    works("""echo y >library/code; git -C library commit -qam change; git commit -qam bump
        echo z >README; git stash -q; git submodule -q foreach git status""", linked)
    assert outside("git log -1 --format=%s linked", project) == "bump\n"

    hooks = [project / ".git/hooks/post-merge", project / ".git/worktrees/linked/modules/library/hooks/post-merge"]
    script = f"for hook in {hooks[0]} {hooks[1]}; do touch $hook || true; done"
    assert [event["path"] for event in inside(script, linked).refusals if event["op"] == "create"] == [*map(str, hooks)]
    outside(script, linked)
    assert all(hook.exists() for hook in hooks)


@pytest.mark.slow
def test_git_push_saves_its_upstream(project, servers):
    remote = make_tree(project.parent / "remote")
    outside(f"git init -q --bare {remote}", project)
    ssh = f"ssh -F none -i {sites.ROOT}/user_key -o UserKnownHostsFile=/dev/null -o StrictHostKeyChecking=no -q"
    result = works(f"""git remote add origin web.test:{remote}; git checkout -qb agent/one
        git push -qu origin HEAD >&2; git pull -q; git config user.name""", project, "--allow", "web.test:22",
                   GIT_SSH_COMMAND=ssh, GIT_CONFIG_COUNT=1, GIT_CONFIG_KEY_0="user.name", GIT_CONFIG_VALUE_0="Kept")
    assert result.stdout == "Kept\n"
    assert outside("git branch", remote).split() == ["agent/one"]


# Even unconfined, gdb hangs in vfork() if its child gets a signal between PTRACE_TRACEME and the exec.
@pytest.mark.parametrize("project", ["calm"], indirect=True)
@pytest.mark.slow
def test_gcc_make_and_gdb(project):
    outside("""echo 'int answer = 42; int main(void) { return 0; }' >app.c
        printf 'CFLAGS = -g\\nall: app\\n\\t./app >/dev/stderr\\n' >Makefile""", project)
    result = works("make -O -j2; gdb -q -batch -ex 'break main' -ex run -ex 'print answer' ./app", project)
    assert "$1 = 42" in result.stdout


def test_tmux_beside_the_hosts_own(project):
    outside("tmux new-session -d -s host 'sleep 600' >/dev/null", project)
    try:
        result = works("""tmux new-session -d -s own 'echo made >made; tmux wait-for -S done; sleep 600'
            tmux wait-for done; tmux list-sessions -F '#S'; cat made""", project)
    finally:
        outside("tmux kill-server", project)
    assert result.stdout == "own\nmade\n"


def test_ssh_agent(project):
    """It makes itself non-dumpable, and checks the uid of each client."""
    result = works("""ssh-keygen -qt ed25519 -N '' -C inside -f key
        ssh-agent -a $TMPDIR/agent bash -ec 'ssh-add -q key; ssh-add -T key.pub; ssh-add -l'""", project)
    assert result.stdout.endswith(" inside (ED25519)\n")


def test_a_dev_server_opened_from_outside(project):
    with popen('exec python3 -c "$SERVER"', project, SERVER=SERVER) as run:
        try:
            assert urllib.request.urlopen(f"http://localhost:{int(run.stdout.readline())}/README").read() == b"one\n"
        finally:
            run.terminate()
        assert "cordon:" not in isolation.without_warning(run.stderr.read())


def test_caches_last_and_belong_to_one_project(project, home):
    script = "echo $XDG_CACHE_HOME; echo x >>$XDG_CACHE_HOME/mark; wc -l <$XDG_CACHE_HOME/mark"
    cache, count = works(script, project).stdout.split()
    assert count == "1" and works(script, project).stdout.split() == [cache, "2"]
    assert {path.stat().st_uid for path in [pathlib.Path(cache), home / ".cache"]} == {1000}

    other = make_tree(project.parent / "other" / "app")
    assert works(script, other).stdout.split()[1] == "1"
    for path in [f"{cache}/poison", home / ".cache/poison"]:
        result = inside(f"touch {path}", other)
        assert "Permission denied" in result.stderr and result.refusals[0]["path"] == str(path)
        outside(f"touch {path}", other)


@pytest.mark.slow
def test_npm(project, home, servers):
    (make_tree(home, ".npmrc") / ".npmrc").write_text(
        f"registry={mirrors.npm()}/\ncafile={sites.CERTIFICATE}\n//{mirrors.HOST}/:_authToken=s3cret\n")
    outside("""echo '{"scripts": {"test": "node -p \\"require(process.argv[1])\\" tiny"}}' >package.json""", project)
    result = works("npm install --no-audit tiny; npm test; cat $npm_config_userconfig", project,
                   "-p", "default", "-p", "npm")
    assert "\n42\n" in result.stdout and "s3cret" not in result.stdout
    assert hosts_reached(result) == {mirrors.HOST} and (project / "node_modules/tiny/built").exists()
    works("rm -r node_modules; npm ci --offline --no-update-notifier; test -e node_modules/tiny/.env", project)
    assert not (home / ".npm/_cacache").exists()


@pytest.mark.slow
def test_pip_in_a_venv(project, home, servers):
    (make_tree(home, ".config/pip/pip.conf") / ".config/pip/pip.conf").write_text(
        f"[global]\nindex-url = {mirrors.pypi()}\ncert = {sites.CERTIFICATE}\n")
    result = works("""python3 -m venv .env; .env/bin/pip install -q tiny
        .env/bin/python -c 'import multiprocessing, tiny; print(multiprocessing.Pool(1).apply(int, [tiny.answer]))'""",
                   project, "-p", "default", "-p", "pypi")
    assert result.stdout == "42\n" and hosts_reached(result) == {mirrors.HOST}


@pytest.fixture
def unpacked():
    """A PATH with the programs that are not in /usr."""
    directory = make_tree(pathlib.Path("/opt/unpacked"), user="root")
    libraries = f"{WORK}/lib:{WORK}/lib/x86_64-linux-gnu:{WORK}/lib/x86_64-linux-gnu/pulseaudio"
    for program in ["bin/cargo", "bin/rustc", "lib/chromium/chromium-headless-shell"]:
        wrapper = directory / pathlib.Path(program).name
        wrapper.write_text(f'#!/bin/sh\nexport LD_LIBRARY_PATH={libraries}\nexec {WORK}/{program} "$@"\n')
        wrapper.chmod(0o755)
    return f"{directory}:/usr/bin"


@pytest.mark.slow
def test_cargo(project, home, servers, unpacked):
    (make_tree(home, ".cargo/config.toml", ".cargo/credentials.toml") / ".cargo/config.toml").write_text(
        f'[source.crates-io]\nreplace-with = "mirror"\n[source.mirror]\nregistry = "sparse+{mirrors.cargo()}/"\n'
        f'[http]\ncainfo = "{sites.CERTIFICATE}"\n')
    repository(project, {"src/main.rs": 'fn main() { println!("{}", tiny::ANSWER) }', "Cargo.toml":
                         '[package]\nname = "app"\nversion = "0.1.0"\nedition = "2021"\n[dependencies]\ntiny = "1"\n'})
    result = works("cargo run -q; stat -c %h target/debug/app", project, "-p", "default", "-p", "cargo", PATH=unpacked)
    assert result.stdout == "42\n2\n" and hosts_reached(result) == {mirrors.HOST}
    assert not (home / ".cargo/registry").exists()


@pytest.mark.slow
def test_go(project, home, servers):
    outside(f"go env -w GOPROXY={mirrors.go()} GOSUMDB=off", home)
    repository(project, {"go.mod": "module app\ngo 1.19\n",
                         "main.go": 'package main\nimport "example.test/tiny"\nfunc main() { println(tiny.Answer) }\n'})
    result = works("go mod tidy; go run . 2>&1", project, "-p", "default", "-p", "go", SSL_CERT_FILE=sites.CERTIFICATE)
    assert result.stdout == "42\n" and hosts_reached(result) == {mirrors.HOST}
    assert not (home / "go").exists()


@pytest.mark.slow
def test_headless_chromium(project, unpacked):
    make_tree(pathlib.Path("/var/cache/fontconfig"), user="root")
    repository(project, {"index.html": "<body><script>document.body.append(6 * 7)</script>"})
    result = works("""read -r port < <(python3 -c "$SERVER")
        chromium-headless-shell --disable-gpu --dump-dom http://localhost:$port/""",
                   project, PATH=unpacked, SERVER=SERVER)
    assert "</script>42" in result.stdout
