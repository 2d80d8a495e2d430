"""The SDKs, their adapters and `cordon mcp`, with the real packages. `make test-sdk` builds what these need."""

import pathlib
import re

import pytest

from backend import BACKEND
from harness import CORDON, as_user, execute, make_tree, sh

pytestmark = [pytest.mark.slow, pytest.mark.needs("ephemeral"), pytest.mark.usefixtures("disk", "unprivileged_runs")]

SDK = pathlib.Path("/src/build/sdk")


@pytest.fixture
def in_project(home, work):
    """Runs a command as dev in a new repository, and expects it to succeed."""
    project = make_tree(work / "project", "file")
    make_tree(home, ".ssh/id_ed25519")
    sh("git init -q; git add .; git commit -qm old", cwd=project, **as_user("dev"))

    def run(*command, **variables):
        process = as_user("dev")
        process["env"].update(TEST_BACKEND=BACKEND.name, PATH=f"{pathlib.Path(CORDON).parent}:/usr/bin", **variables)
        result = execute(*command, cwd=project, **process)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return run


def example(language):
    """The manual's first one in that language."""
    return re.search(rf"^```{language}\n(.*?)^```", pathlib.Path("/src/docs/sdk.md").read_text(), re.M | re.S)[1]


@pytest.fixture
def node_app(work):
    """It has only the package. Node finds the frameworks in the directory above it."""
    sh(f"""ln -s {SDK}/node_modules .; cp -r /src/tests/sdk app; cd app; echo {{}} >package.json
        npm install --offline --silent --no-audit {SDK}/packages/*.tgz""", cwd=work, **as_user("dev"))
    return work / "app"


@pytest.fixture
def python_packages(work):
    sh(f"""python3 -m pip install --quiet --no-index --target installed {SDK}/packages/*.whl
        test -e installed/cordon/py.typed""", cwd=work, **as_user("dev"))
    return work / "installed"


@pytest.mark.parametrize("name", ["sandbox", "mcp", "deepagents", "openai-agents"])
def test_node(in_project, node_app, name):
    in_project("node", node_app / f"{name}.test.mjs")


def test_python(in_project, work, python_packages):
    sh("cp /src/tests/sdk/python_sdk.py .", cwd=work, **as_user("dev"))
    in_project("python3", "-B", "-m", "pytest", "-q", "-p", "no:cacheprovider", work / "python_sdk.py",
               PYTHONPATH=python_packages, PYTEST_PLUGINS="")


def test_the_manuals_node_example(in_project, work, node_app):
    (node_app / "example.mjs").write_text(example("js"))
    assert in_project("node", node_app / "example.mjs") == "hello\n" and (work / "project/hello.sh").exists()


def test_the_manuals_python_example(in_project, work, python_packages):
    assert in_project("python3", "-Bc", example("python"), PYTHONPATH=python_packages) == "hello\n"
    assert (work / "project/hello.sh").exists()
