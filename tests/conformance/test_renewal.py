"""Secrets that change during a run."""

import subprocess
import threading
import time

import pytest

import raw_http
from cloud import cloud
from forge import credential, with_token
from harness import Sandbox, as_user, cordon, make_tree, sh, wait_for

pytestmark = pytest.mark.long
versions = pytest.mark.parametrize("version", ["--http1.1", "--http2"])


@pytest.fixture
def service(forge):
    """Takes only the token in `valid`, and answers with the size of the body."""
    with cloud() as server:
        server.valid = "token-1"
        server.answer = lambda request: ((200, len(request.body))
                                         if request.headers["Authorization"] == f"Bearer {server.valid}"
                                         else (401, "rejected"))
        yield server


@pytest.fixture
def store(home):
    """`fetch` prints the file `token`, and counts its runs."""
    store = make_tree(home, "store/token", "store/runs", "store/fetch") / "store"
    (store / "token").write_text("token-1\n")
    (store / "runs").write_text("")
    (store / "fetch").write_text(f"#!/bin/sh\necho >>{store}/runs; cat {store}/token\n")
    (store / "fetch").chmod(0o755)
    return store


def sandbox_for(store, work, source="command", **keys):
    keys["from"] = {"command": [store / "fetch"]} if source == "command" else {"file": store / "token"}
    return Sandbox({"files": {"deny": [store]}, "credentials": [credential(hosts=["service.test"], **keys)]}, cwd=work,
                   env=with_token())


def curl(sandbox, *options, size=0):
    line = ["curl", "-sS", *options, *["--data-binary", "@-"] * bool(size), "https://service.test/"]
    return sandbox.call(lambda: subprocess.run(line, input=b"x" * size, stdout=subprocess.PIPE).stdout.decode())


def rotate(service, store, token):
    service.valid = token
    (store / "token").write_text(token)


def runs(store):
    return len((store / "runs").read_text())


def test_a_file_is_read_again_and_a_request_in_flight_goes_on(service, store, work):
    usual, release = service.answer, threading.Event()

    def answer(request):
        result = usual(request)
        assert request.path != "/slow" or release.wait(60)
        return result

    service.answer = answer
    with sandbox_for(store, work, "file") as sandbox:
        sandbox.call(lambda: setattr(time, "slow", subprocess.Popen(["curl", "-s", "https://service.test/slow"],
                                                                    stdout=subprocess.PIPE)), True)
        wait_for(lambda: service.requests)
        rotate(service, store, "token-2")
        assert curl(sandbox) == "0"
        sh("echo token-3 >new; mv new token", cwd=store)
        service.valid = "token-3"
        assert curl(sandbox) == "0"
        release.set()
        assert sandbox.call(lambda: time.slow.stdout.read(), True) == b"0"

        (store / "token").write_text("")
        assert curl(sandbox) == "0"
        sandbox.logs(verdict="deny", detail=f"api is not renewed: the secret from {store}/token is empty")
    assert {request.status for request in service.requests} == {200} and "token-" not in sandbox.audit.read_text()


@versions
def test_a_401_runs_the_command_and_the_request_is_repeated(service, store, work, version):
    with sandbox_for(store, work) as sandbox:
        assert curl(sandbox, version) == "0" and runs(store) == 1
        for number, (size, options) in enumerate([(0, []), (300_000, ["-H", "Transfer-Encoding: chunked"]),
                                                  (5, ["-H", "Connection: close"])], 2):
            rotate(service, store, f"token-{number}")
            assert curl(sandbox, version, *options, size=size) == str(size) and runs(store) == number
        sandbox.logs(verdict="allow", op="request", detail="again, after a 401")

        rotate(service, store, "token-5")
        assert [curl(sandbox, version, size=1_100_000) for _ in "12"] == ['"rejected"', "1100000"]
    assert {request.headers["Protocol"][5] for request in service.requests} == {version[6]}


@versions
def test_a_token_that_stays_bad_does_not_run_the_command_without_end(service, store, work, version):
    service.valid = "another"
    with sandbox_for(store, work) as sandbox:
        assert curl(sandbox, version, *["https://service.test/"] * 19) == '"rejected"' * 20
    assert len(service.requests) == 20 and 2 <= runs(store) < 12


def test_many_requests_share_one_renewal(service, store, work):
    def many():
        from concurrent.futures import ThreadPoolExecutor
        with ThreadPoolExecutor(10) as pool:
            return list(pool.map(lambda _: raw_http.in_turn(
                "service.test", [raw_http.request("GET /", host="service.test")] * 2), range(10)))

    with sandbox_for(store, work) as sandbox:
        rotate(service, store, "token-2")
        assert sandbox.call(many) == [[(200, "0")] * 2] * 10 and runs(store) == 2
        rotate(service, store, "token-3")
        assert curl(sandbox, "--http2", "-Z", *["https://service.test/"] * 29) == "0" * 30 and runs(store) == 3


def test_refresh_runs_the_command_before_the_server_objects(service, store, work):
    with sandbox_for(store, work, refresh="0.2s") as sandbox:
        rotate(service, store, "token-2")
        time.sleep(0.2)
        assert runs(store) == 1
        assert curl(sandbox) == "0" and runs(store) == 2
    assert [request.status for request in service.requests] == [200]


def test_a_grant_keeps_renewal_unless_it_opens_the_command(service, store, work, home):
    (home / "fetch").write_text((store / "fetch").read_text())
    (home / "fetch").chmod(0o755)
    policy = {"files": {"deny": [store]},
              "credentials": [credential(hosts=["service.test"], **{"from": {"command": [home / "fetch"]}})]}
    with Sandbox(policy, cwd=work, env=with_token()) as sandbox:
        assert cordon("grant", sandbox.id, "--allow", "echo.test", **as_user("dev")).returncode == 0
        rotate(service, store, "token-2")
        assert curl(sandbox) == "0" and runs(store) == 2

        assert cordon("grant", sandbox.id, "--write", home / "fetch", **as_user("dev")).returncode == 0
        rotate(service, store, "token-3")
        assert curl(sandbox) == '"rejected"' and runs(store) == 2
        sandbox.logs(verdict="deny", detail="api is not renewed: a grant has let the sandbox change its command")
