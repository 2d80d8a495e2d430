"""The pytest plugin of tests/conformance and tests/bpf. They run as root inside a guest, which tests/run.py boots."""

import faulthandler
import json
import os
import pathlib
import shutil

import pytest

pytest.register_assert_rewrite("harness", "daemons", "random_cases")

import harness  # noqa: E402
import internet  # noqa: E402
import isolation  # noqa: E402
import lasting  # noqa: E402
import sites  # noqa: E402
from backend import BACKEND, IN_NAMESPACES  # noqa: E402
from forge import Forge  # noqa: E402

# For a test or fixture that runs once for each user that a sandbox can have.
USERS = ["dev", pytest.param("root", marks=pytest.mark.needs("root_caller"))]
FLOOR = pathlib.Path("/etc/cordon/floor.d")


def pytest_configure(config):
    in_guest = "cordon.guest" in pathlib.Path("/proc/cmdline").read_text().split()
    if not in_guest and not os.path.exists("/run/test-namespaces") and not config.option.collectonly:
        pytest.exit("These tests change the whole machine. Run them with `make test`.")


def pytest_collection_modifyitems(config, items):
    def is_supported(item):
        return (BACKEND.has(*[feature for marker in item.iter_markers("needs") for feature in marker.args]) and
                not isolation.is_left_out(f"{item.path.name}::{item.name}"))

    config.hook.pytest_deselected(items=[item for item in items if not is_supported(item)])
    items[:] = filter(is_supported, items)


def pytest_collection_finish(session):
    if session.config.option.collectonly:
        boots = {"systemd", "two_cpus", "no_bpf_lsm", "no_ipv6"}
        for boot, file in {(min(boots & set(item.keywords), default="usual"), item.path.name)
                           for item in session.items}:
            print(f"\nneeds boot: {boot} {file}")


def pytest_runtest_logreport(report):
    """A test that hangs later would take the report at the end with it."""
    if report.failed:
        print(f"\n{report.nodeid}: {getattr(report.longrepr, 'reprcrash', report.longrepr)}"[:400], flush=True)


@pytest.fixture(scope="session", autouse=True)
def controls():
    if isolation.CHOSEN:
        isolation.options()  # completes PATH, before any test copies the environment
        harness.make_tree(pathlib.Path(isolation.PROTECTED_DIRECTORY)).chmod(0o777)
    yield
    for unconfined in harness.Unconfined.everyone.values():
        unconfined.close()


@pytest.fixture(autouse=True)
def controls_survive():
    """All tests share the controls. The test that ends one fails, and the next test gets a new one."""
    yield
    everyone = harness.Unconfined.everyone
    ended = {user: everyone.pop(user).process.returncode for user in list(everyone)
             if everyone[user].process.poll() is not None}
    assert not ended, f"the unconfined controls have ended with the statuses {ended}"


@pytest.fixture(autouse="TEST_BUILD" in os.environ)
def sanitizer_reports(monkeypatch):
    """A sanitized daemon or watchdog can fail where no test looks, so their reports go to files."""
    prefix = harness.temporary_path(".sanitizer")
    for name in "ASAN_OPTIONS", "UBSAN_OPTIONS":
        monkeypatch.setenv(name, f"log_path={prefix}")
    yield
    reports = [path.read_text() for path in prefix.parent.glob(f"{prefix.name}.*")]
    assert not reports, "\n".join(reports)


@pytest.fixture(scope="session")
def network():
    servers = internet.start()
    yield
    servers.kill()
    servers.wait()


@pytest.fixture
def work():
    """An empty directory of dev's."""
    return harness.make_tree(pathlib.Path(f"/work/{next(harness.serial)}"))


@pytest.fixture
def home():
    """The home of dev, which is empty before the test and after it."""
    harness.empty(harness.HOME)
    yield harness.HOME
    harness.empty(harness.HOME)


def remove_what_is_added_to_homes():
    def entries():
        return {*harness.HOME.parent.glob("*"), *harness.HOME.parent.glob("*/*")}

    before = entries()
    yield
    isolation.keep_saved_guests()
    for entry in entries() - before:
        harness.remove(entry)


# cordon and the tools under test also write to homes, in tests and fixtures that never asked for `home`.
@pytest.fixture(autouse=True)
def homes_after_test():
    yield from remove_what_is_added_to_homes()


@pytest.fixture(scope="module", autouse=True)
def homes_after_module():
    yield from remove_what_is_added_to_homes()


@pytest.fixture(scope="session")
def servers(network):
    running = sites.start()
    yield
    for server in running:
        server.kill()
        server.wait()


@pytest.fixture
def unprivileged_runs():
    """With this, `as_user("dev")` can start a sandbox."""
    with BACKEND.unprivileged_runs():
        yield


@pytest.fixture(scope="session")
def forge(servers):
    with Forge() as running:
        yield running


@pytest.fixture(params=[pytest.param("root", marks=pytest.mark.needs("root_setup")), "user"])
def caller(request):
    """For `run` and `Sandbox`: started by the harness as root, and then by an ordinary user."""
    if request.param == "root":
        return None
    request.getfixturevalue("unprivileged_runs")
    return "dev"


@pytest.fixture
def owner(caller):
    """Gives commands for lasting sandboxes as each `caller`, and stops those afterwards."""
    owner = lasting.Owner(caller)
    yield owner
    owner.close()


@pytest.fixture
def dev(unprivileged_runs):
    """The same, for the ordinary user alone."""
    owner = lasting.Owner("dev")
    yield owner
    owner.close()


@pytest.fixture(autouse=True)
def hang_timeout(request):
    """A test that hangs ends the boot as a failure, and says where. It measures nothing."""
    seconds = int(os.environ.get("TEST_TIMEOUT", 3600 if "slow" in request.keywords else 600))
    with open("/proc/1/fd/1" if IN_NAMESPACES else "/dev/ttyS0", "a") as console:
        faulthandler.dump_traceback_later(seconds, exit=True, file=console)
        yield
        faulthandler.cancel_dump_traceback_later()


@pytest.fixture(scope="module")
def disk(tmp_path_factory):
    """Before Linux 6.6, a user's ephemeral run needs a real file system at /var/tmp."""
    if IN_NAMESPACES:
        yield
        return
    image = tmp_path_factory.mktemp("disk") / "image"
    harness.sh(f"modprobe -a loop ext4; truncate -s 200M {image}; mkfs.ext4 -q {image}; mount {image} /var/tmp"
               "; chmod 1777 /var/tmp")
    yield
    harness.sh(f"umount /var/tmp; rm {image}")


@pytest.fixture
def floor():
    def write(**keys):
        (FLOOR / "site.yaml").write_text(json.dumps({"version": 1, **keys}))

    FLOOR.mkdir(parents=True)
    yield write
    shutil.rmtree(FLOOR)
    if not list(FLOOR.parent.iterdir()):
        FLOOR.parent.rmdir()
