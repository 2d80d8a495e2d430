"""The shell steps of the example workflow, run as a runner would run them."""

import hashlib
import json

import pytest
import yaml

from harness import execute, make_tree, sh
from packages import ARCHIVE, KEY, TOP, as_dev

WORKFLOW = yaml.safe_load((TOP / "packaging/examples/github-actions.yml").read_text())
# Whoever can write the file in GITHUB_ENV has the later steps run any code, unconfined.
SCRIPT = f"cat {KEY}; echo; echo X=1 >>$GITHUB_ENV; echo ran"


@pytest.fixture
def runner(project, work):
    """Returns the results of the steps, up to the first that fails."""
    temporary = make_tree(work / "_temp", "path", "env")
    files = dict(GITHUB_PATH=temporary / "path", GITHUB_ENV=temporary / "env")
    for file in files.values():
        file.write_text("")
    (project / "package.json").write_text(json.dumps({"scripts": {"postinstall": SCRIPT, "test": SCRIPT}}))
    (project / "package-lock.json").write_text('{"lockfileVersion": 3, "packages": {"": {}}}')
    (project / ".npmrc").write_text("offline=true\naudit=false\nloglevel=silent\n")

    def run(**variables):
        expressions = {f"${{{{ vars.{name} }}}}": value for name, value in variables.items()}
        results = []
        for step in [step for step in WORKFLOW["jobs"]["test"]["steps"] if "run" in step]:
            own = {name: expressions[value] for name, value in step.get("env", {}).items()}
            process = as_dev(*files["GITHUB_PATH"].read_text().split(), RUNNER_TEMP=temporary, **files, **own)
            results.append(execute("bash", "-e", "-c", step["run"], cwd=project, **process))
            if results[-1].returncode:
                break
        return results

    return run


def test_the_steps_confine_install_scripts_and_tests(runner, project, work):
    install, *jobs = runner(CORDON_URL=ARCHIVE.as_uri(), CORDON_SHA256=hashlib.sha256(ARCHIVE.read_bytes()).hexdigest())
    assert install.returncode == 0 and len(jobs) == 2, install.stderr
    settings = work / "_temp/env"
    for job in jobs:
        assert (job.returncode, job.stdout) == (0, "\nran\n"), job.stderr
        assert f"read {KEY}" in job.stderr and f"write {settings}" in job.stderr
    assert settings.read_text() == ""
    assert sh("npm test", cwd=project, **as_dev(GITHUB_ENV=settings)) == ".ssh/id_ed25519\nran\n"
    assert settings.read_text() == "X=1\n"


def test_another_archive_is_not_unpacked(runner, work):
    (install,) = runner(CORDON_URL=ARCHIVE.as_uri(), CORDON_SHA256="0" * 64)
    assert "did NOT match" in install.stderr and not (work / "_temp/cordon/bin").exists()
