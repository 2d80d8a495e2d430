"""The npm package, installed by the real npm with no registry."""

import os
import pathlib
import pty
import signal
import stat
import subprocess

import pytest

from forge import credential, with_token
from harness import Sandbox, execute, make_tree, proxy_of, sh
from packages import KEY, NPM_PACKAGE, TOP, VERSION, as_dev, assert_confines_a_build

INSTALL = "npm install --offline --silent --no-audit --ignore-scripts"


@pytest.fixture(scope="module")
def cordon():
    prefix = make_tree(pathlib.Path("/work/npm-prefix"))
    sh(f"{INSTALL} --global --prefix {prefix} {NPM_PACKAGE}", **as_dev())
    return prefix / "bin/cordon"


def test_it_confines_a_build(cordon, project):
    assert_confines_a_build("cordon", project, **as_dev(cordon.parent))
    assert "cordon-sandbox-linux-" in sh(f"npm list --global --prefix {cordon.parents[1]} | grep @{VERSION}$")


def test_an_agent_that_npm_has_installed_beside_it_can_run(cordon, project):
    agent = make_tree(cordon.parents[1] / "lib/node_modules/agent") / "agent"
    sh(f"cp /usr/bin/echo {agent}")
    assert sh(f"{cordon} run -- {agent} ran", cwd=project, **as_dev()) == "ran\n"


def test_the_proxy_cannot_be_read_though_npm_drops_its_mode(cordon, project):
    assert (cordon.resolve().parents[1] / "libexec/cordon/cordon-proxy").stat().st_mode & stat.S_IROTH
    with Sandbox({"credentials": [credential()]}, cwd=project, program=cordon, env=with_token()) as sandbox:
        assert stat.S_IMODE(os.stat(f"/proc/{proxy_of(sandbox)}/exe").st_mode) == 0o111


def test_the_command_has_the_terminal_and_gets_signals_and_gives_its_status(cordon, project):
    ours, theirs = pty.openpty()
    script = "trap 'exit 42' TERM; test -t 0 && echo terminal; while :; do sleep 0.1; done"
    with subprocess.Popen([cordon, "run", "-q", "--", "sh", "-c", script], stdin=theirs, stdout=subprocess.PIPE,
                          cwd=project, **as_dev()) as run:
        first = run.stdout.readline()
        program = os.readlink(f"/proc/{run.pid}/exe")
        run.send_signal(signal.SIGTERM)
    assert (first, program, run.returncode) == (b"terminal\n", str(cordon.resolve()), 42)
    os.close(ours)
    os.close(theirs)


def test_it_refuses_to_run_from_a_project_that_the_sandbox_can_write(project, work):
    sh(f"echo {{}} >package.json; {INSTALL} {NPM_PACKAGE}", cwd=project, **as_dev())
    result = execute("npx", "--offline", "cordon", "run", "--", "touch", "started", cwd=project, **as_dev())
    assert result.returncode == 125 and "npm install --global" in result.stderr
    assert not (project / "started").exists()
    assert_confines_a_build(project / "node_modules/.bin/cordon", make_tree(work / "other"))


def test_the_sdk_finds_it(project, work):
    app = make_tree(work / "app")
    sdk = TOP / f"build/sdk/packages/cordon-sandbox-{VERSION}.tgz"
    sh(f"echo {{}} >package.json; {INSTALL} {NPM_PACKAGE} {sdk}", cwd=app, **as_dev())
    script = f"""import {{ Sandbox }} from "cordon-sandbox";
        const sandbox = await Sandbox.create({{ cwd: "{project}" }});
        const result = await sandbox.exec("cat file {KEY}");
        console.log(result.status, `${{result.stdout}}`, result.refusals.length);
        await sandbox.close();"""
    assert sh("! command -v cordon; node --input-type=module", input=script, cwd=app, **as_dev()) == "1 file 1\n"
