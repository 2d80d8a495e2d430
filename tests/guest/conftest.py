"""These tests run as root inside a guest; tests/run.py boots it."""

import pathlib

import pytest

pytest.register_assert_rewrite("harness")

import harness  # noqa: E402
import internet  # noqa: E402
import sites  # noqa: E402


def pytest_configure(config):
    in_guest = pathlib.Path("/proc/1/cmdline").read_text().endswith("/src/tests/vm/start\0")
    if not in_guest and not config.option.collectonly:
        pytest.exit("These tests change the whole machine. Run them with `make test`.")


def pytest_collection_finish(session):
    if session.config.option.collectonly:
        boots = {"two_cpus", "no_bpf_lsm", "no_ipv6"}
        for boot in {min(boots & set(item.keywords), default="usual") for item in session.items}:
            print(f"needs boot: {boot}")


@pytest.fixture(scope="session", autouse=True)
def controls():
    yield
    for free in harness.Free.everyone.values():
        free.close()


@pytest.fixture(scope="session")
def network():
    servers = internet.start()
    yield
    servers.kill()
    servers.wait()


@pytest.fixture
def work():
    """An empty directory of dev's."""
    return harness.plant(pathlib.Path(f"/work/{next(harness.serial)}"))


@pytest.fixture
def home():
    harness.empty(harness.HOME)
    return harness.HOME


@pytest.fixture(scope="session")
def servers(network):
    running = sites.start()
    yield
    for server in running:
        server.kill()
        server.wait()
