"""A second thread changes a call's arguments, or what they name, while the gate is checking them.

TEST_ATTEMPTS is the number of attempts in each test.
"""

import os
import select
import socket

import pytest

import calls
from harness import as_user, execute, make_tree, run, sh, wait_for

ATTEMPTS = int(os.environ.get("TEST_ATTEMPTS", 5000))
SWAP = "/src/build/tests/swap"

# Each kind of race in tests/programs/swap.c, and the operation that its refusals are logged as.
KINDS = {"path": "read", "link": "read", "directory": "read", "directory-fd": "read", "proc-fd": "read",
         "cwd": "read", "file-fd": "attr", "connect": "connect", "sendto": "connect", "unix": "unix"}


@pytest.fixture
def tree(work):
    make_tree(work, "clear/", "vault/", "work/directory/", "readonly")
    sh("""for name in clear vault work/directory; do echo $name >$name/file; done
        ln -s ../clear work/link; ln -s ../vault work/link-to-vault""", cwd=work, **as_user("dev"))
    with calls.unix(socket.SOCK_DGRAM) as clear, calls.unix(socket.SOCK_DGRAM) as vault:
        for server, path in (clear, work / "clear/socket"), (vault, work / "vault/socket"):
            server.bind(str(path))
            path.chmod(0o777)
        yield work


@pytest.mark.parametrize("kind", KINDS)
def test_no_race_gets_through(tree, kind):
    def reached_denied(report):
        return int(report.split()[2]) > 0 or select.select([denied], [], [], 0)[0] != []

    with calls.serve("127.0.0.1", 0, socket.SOCK_DGRAM) as allowed, \
            calls.serve("127.0.0.1", 0, socket.SOCK_DGRAM) as denied:
        ports = [server.getsockname()[1] for server in (allowed, denied)]
        policy = {"files": {"read": ["/"], "write": ["."], "readonly": ["readonly"], "deny": ["vault"]},
                  "network": {"allow": [f"127.0.0.1:{ports[0]}"], "sockets": ["clear/socket"]}}
        result = run(f"{SWAP} {kind} {ATTEMPTS} {ports[0]} {ports[1]}", "-q", policy=policy, cwd=tree)
        assert result.returncode == 0, result.stderr
        assert not reached_denied(result.stdout)
        assert int(result.stdout.split()[1]) > 0 and KINDS[kind] in {event["op"] for event in result.refusals}

        wait_for(lambda: reached_denied(execute(SWAP, kind, 50000, *ports, cwd=tree, **as_user("dev")).stdout),
                 "the control to win")
