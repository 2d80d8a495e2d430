"""cordon-proxy as a program: how it is started and confined, and that it still follows the host's files."""

import contextlib
import os
import pathlib
import shutil
import socket
import stat
import subprocess
from errno import ECONNREFUSED

import pytest

import calls
import internet
from forge import ROOT, TOKEN, credential, with_token
from harness import CORDON, Sandbox, background, cordon, execute, make_tree, run, run_line, sh
from internet import ECHO

RESOLV_CONF = pathlib.Path("/etc/resolv.conf")


def proxy_of(sandbox):
    return pathlib.Path("/proc", sh(f"pgrep -n -P {sandbox.process.pid} cordon-proxy").strip())


def test_it_is_confined_and_shows_nothing_of_its_caller(caller, work):
    environment = with_token(OPENSSL_CONF="/work/openssl.cnf", LD_LIBRARY_PATH="/work", HOME="/home/dev")
    with Sandbox({"credentials": [credential()]}, cwd=work, caller=caller, env=environment) as sandbox:
        proxy = proxy_of(sandbox)
        status = (proxy / "status").read_text()
        assert "Seccomp:\t2" in status and "NoNewPrivs:\t1" in status and "Uid:\t1000\t1000" in status
        assert ((proxy / "environ").read_bytes(), (proxy / "cmdline").read_bytes()) == (b"", b"cordon-proxy\0")
        # The kernel gives root the files of a process that is not dumpable.
        assert (proxy / "mem").stat().st_uid == 0
        program = (proxy / "exe").stat()
        assert stat.S_IMODE(program.st_mode) == (0o111 if program.st_uid == 1000 else 0o711)
        assert not [fd for fd in (proxy / "fd").iterdir() if "memfd" in os.readlink(fd)]

        supervisor = pathlib.Path("/proc", str(sandbox.process.pid))
        assert "Seccomp:\t0" in (supervisor / "status").read_text()
        assert TOKEN.encode() in (supervisor / "environ").read_bytes()
        assert "libssl" in (proxy / "maps").read_text() and "libssl" not in (supervisor / "maps").read_text()


@pytest.mark.usefixtures("servers")
def test_without_credentials_the_first_lookup_starts_it(caller, work):
    with Sandbox({"network": {"allow": [f"echo.test:{ECHO}"]}}, cwd=work, caller=caller) as sandbox:
        proxy = proxy_of(sandbox)
        assert "libssl" not in (proxy / "maps").read_text()
        assert "Uid:\t1000\t1000" in (proxy / "status").read_text() and (proxy / "mem").stat().st_uid == 0
        sandbox.allows(lambda: calls.echo("echo.test", ECHO))
        assert "libssl" in (proxy / "maps").read_text()
        assert "Seccomp:\t2" in (proxy / "status").read_text() and (proxy / "mem").stat().st_uid == 0
        assert not [fd for fd in (proxy / "fd").iterdir() if "memfd" in os.readlink(fd)]


@pytest.mark.usefixtures("servers")
def test_what_a_run_sends_just_before_it_ends_arrives(work):
    """A name from /etc/hosts needs no lookup, so the run ends while the proxy is still starting."""
    receiver = f"""import socket
server = socket.create_server(("{internet.NEAR4}", 7201))
server.settimeout(60)
print(flush=True)
print(server.accept()[0].makefile().read(), end="")"""
    hosts = pathlib.Path("/etc/hosts")
    before = hosts.read_text()
    with background([*internet.ENTER, "python3", "-Sc", receiver], stdout=subprocess.PIPE) as server:
        assert server.stdout.readline()
        hosts.write_text(f"{before}{internet.NEAR4} last.test\n")
        try:
            result = run("echo goodbye >/dev/tcp/last.test/7201", "--allow", "last.test:7201", cwd=work)
        finally:
            hosts.write_text(before)
        assert result.returncode == 0 and server.stdout.read() == b"goodbye\n"


def test_a_grant_keeps_the_ca_and_the_secret(forge, work):
    forge.requests()
    with Sandbox({"credentials": [credential()]}, cwd=work, env=with_token()) as sandbox:
        first = proxy_of(sandbox)
        sandbox.call(lambda: calls.shell("curl -sf https://api.test/before"))
        assert cordon("grant", sandbox.id, "--allow", "web.test").returncode == 0
        sandbox.call(lambda: calls.shell("curl -sf https://api.test/after"))
        assert proxy_of(sandbox) != first
    assert forge.arrivals() == [("GET", "/before", True), ("GET", "/after", True)]


def test_a_root_behind_a_link_in_ssl_cert_dir_is_trusted(forge, work, home):
    make_tree(home, "roots/", "elsewhere/")
    shutil.copy(ROOT / "selfsigned.pem", home / "elsewhere")
    sh("chmod 644 ../elsewhere/*; ln -s ../elsewhere/selfsigned.pem .; openssl rehash .", cwd=home / "roots")
    options = dict(cwd=work, policy={"credentials": [credential(hosts=["selfsigned.test"])]})
    script = "curl -so /dev/null -w '%{http_code}' https://selfsigned.test/"
    assert run(script, env=with_token(SSL_CERT_DIR=str(home / "roots")), **options).stdout == "200"
    assert run(script, env=with_token(), **options).stdout == "502"


@contextlib.contextmanager
def resolv_conf_as_link(target):
    RESOLV_CONF.rename("/etc/resolv.conf.saved")
    RESOLV_CONF.symlink_to(target)
    try:
        yield
    finally:
        os.rename("/etc/resolv.conf.saved", RESOLV_CONF)


@pytest.mark.usefixtures("servers")
def test_it_follows_a_resolv_conf_that_appears_later_and_is_replaced(work):
    """As at boot, where the daemon starts before the network manager has made its directory."""
    target = make_tree(pathlib.Path(f"/run/manager-{work.name}")) / "state/resolv.conf"

    def put(server, options=""):
        target.parent.mkdir(exist_ok=True)
        target.with_name("new").write_text(f"nameserver {server}\n{options}")
        target.with_name("new").rename(target)

    with resolv_conf_as_link(target), Sandbox({"network": {"allow": [f"echo.test:{ECHO}"]}}, cwd=work) as sandbox:
        assert sandbox.errno(lambda: socket.gethostbyname("web.test")) == socket.EAI_NONAME  # starts the proxy
        put("127.0.0.9", "options timeout:1 attempts:1\n")
        assert sandbox.errno(lambda: calls.echo("echo.test", ECHO)) == socket.EAI_AGAIN
        put(internet.NAME_SERVER)
        sandbox.allows(lambda: calls.echo("echo.test", ECHO))


def installed_copy(prefix):
    sh(f"""install -D {CORDON} {prefix}/bin/cordon; mkdir -p {prefix}/libexec/cordon
        cp {CORDON}-proxy {CORDON}-gate {CORDON}-{{bpf.so,shim,init}} {prefix}/libexec/cordon""")
    return prefix / "bin/cordon", prefix / "libexec/cordon/cordon-proxy"


def test_an_installed_cordon_looks_only_in_libexec(work):
    program, proxy = installed_copy(pathlib.Path(f"/run/prefix-{work.name}"))
    assert execute(program, *run_line(), "true", cwd=work).returncode == 0
    proxy.rename(program.with_name("cordon-proxy"))
    result = execute(program, *run_line(), "touch", "ran", cwd=work)
    assert result.returncode == 125 and f"cannot open {proxy}" in result.stderr and not (work / "ran").exists()


@pytest.mark.usefixtures("servers")
def test_a_replacement_is_the_program_that_was_there_at_the_start(work):
    program, proxy = installed_copy(pathlib.Path(f"/run/prefix-{work.name}"))
    with Sandbox({}, cwd=work, program=program) as sandbox:
        sh(f"rm {proxy}; cp /bin/false {proxy}")
        assert cordon("grant", sandbox.id, "--allow", f"echo.test:{ECHO}").returncode == 0
        sandbox.allows(lambda: calls.echo("echo.test", ECHO))
    result = execute(program, *run_line(policy={"credentials": [credential()]}), "true", cwd=work, env=with_token())
    assert result.returncode == 125 and "cordon-proxy ended without an answer" in result.stderr


@pytest.mark.usefixtures("servers")
@pytest.mark.parametrize("damage", ["cp /bin/false", "chmod 600"], ids=["it exits", "the exec fails"])
def test_a_proxy_that_fails_to_start_on_demand_is_a_dead_one(work, damage):
    program, proxy = installed_copy(pathlib.Path(f"/run/prefix-{work.name}"))
    rules = {"network": {"allow": [f"echo.test:{ECHO}"]}}
    with Sandbox(rules, cwd=work, program=program) as sandbox:
        sandbox.allows(lambda: calls.echo("echo.test", ECHO))
    sh(f"{damage} {proxy}")
    with Sandbox(rules, cwd=work, program=program, stderr=subprocess.PIPE) as sandbox:
        # The first query is lost with the listeners, so the resolver has to time out.
        sandbox.call(lambda: os.environ.update(RES_OPTIONS="timeout:1"), True)
        assert sandbox.errno(lambda: calls.echo("echo.test", ECHO)) == socket.EAI_AGAIN
        assert sandbox.errno(lambda: calls.echo(internet.NAME_SERVER, 53)) == ECONNREFUSED
        assert any(b"the proxy has died" in line for line in sandbox.process.stderr)
