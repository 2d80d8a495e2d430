"""The daemon refuses a run whose cordon has not applied the host's floor."""

import pytest

from harness import CORDON, as_user, cordon, execute
from shared_fixtures import FLOOR


def run_without_floor(work):
    """As in a container that has the daemon's socket, and an /etc of its own."""
    return execute("unshare", "--mount", "sh", "-c", f'mount -t tmpfs none {FLOOR}; exec "$@"', "-", "setpriv",
                   "--reuid=dev", "--regid=dev", "--clear-groups", "env", "HOME=/home/dev", CORDON, "run", "--backend",
                   "bpf", "touch", "ran", cwd=work)


@pytest.mark.usefixtures("daemon")
def test_a_run_that_lacks_the_floor(floor, work):
    for keys, cause in [(dict(isolation="gvisor"), "use gvisor"), (dict(backend="rootless"), "use rootless"),
                        (dict(network={"deny": ["web.test"]}), "refuse web.test")]:
        floor(**keys)
        result = run_without_floor(work)
        assert result.returncode == 125 and f"{FLOOR}/site.yaml:1 has each run {cause}," in result.stderr
        assert not (work / "ran").exists()
    assert cordon("run", "--backend", "bpf", "true", cwd=work, **as_user("dev")).returncode == 0
    assert cordon("doctor", "--backend", "bpf", **as_user("dev")).returncode == 0
    floor(backend="bpf")
    assert run_without_floor(work).returncode == 0 and (work / "ran").exists()
