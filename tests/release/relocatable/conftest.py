"""The archive and the npm package, as an ordinary user gets them. `make test-archive` runs these in namespaces."""

import pytest

from harness import make_tree, sh
from packages import ARCHIVE, as_dev


@pytest.fixture
def project(home, work):
    """A repository, and beside it a key that no job may read."""
    make_tree(home, ".ssh/id_ed25519")
    project = make_tree(work / "project", "file")
    sh("git init -q", cwd=project, **as_dev())
    return project


@pytest.fixture
def unpack():
    def into(directory):
        sh(f"tar -xf {ARCHIVE} --strip-components=1", cwd=make_tree(directory), **as_dev())
        return directory / "bin/cordon"

    return into
