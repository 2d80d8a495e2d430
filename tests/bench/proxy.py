"""The proxy beside a direct connection and sandbox-runtime: curl fetches one file from nginx."""

import contextlib
import functools
import json
import os
import pathlib
import resource
import statistics
import subprocess

import bench
import calls
import internet
from bench import PROJECT, proven, spread
from forge import BEARER, FAST_CIPHER, HOST_ROOTS, NO_VECTORS, TOKEN, credential
from harness import CORDON, as_user, make_tree, run_line, sh, wait_for
from internet import ENTER, NAME_SERVER, NEAR4
from sites import is_up

ROUNDS, CONNECTIONS = 7, 5000
ROOT = pathlib.Path("/work/site")
AS_DEV = ["setpriv", "--reuid=dev", "--regid=dev", "--clear-groups"]

# An emulator moves less, and has one cipher that is not hopelessly slow.
PLAIN_MEBIBYTES, TLS_MEBIBYTES = (128, 32) if bench.is_emulated() else (512, 256)
CIPHER = FAST_CIPHER if bench.is_emulated() else "TLS_AES_128_GCM_SHA256"
ENVIRONMENT = {**as_user("dev")["env"], **(NO_VECTORS if bench.is_emulated() else {}),
               "FORGE_KEY": TOKEN, "NODE_EXTRA_CA_CERTS": str(HOST_ROOTS)}

NGINX = f"""daemon off; master_process off; pid {ROOT}/nginx.pid; error_log stderr;
events {{ worker_connections 8192; }}
http {{
    access_log off; keepalive_timeout 1h; sendfile on; root {ROOT}/files;
    ssl_certificate {HOST_ROOTS}; ssl_certificate_key {ROOT}/key.pem;
    ssl_protocols TLSv1.3; ssl_conf_command Ciphersuites {CIPHER};
    server {{ listen {NEAR4}:80; listen {NEAR4}:443 ssl http2; location = / {{ return 200 $host; }} }}
    server {{ listen {NEAR4}:443; server_name api.test; if ($http_authorization != "{BEARER}") {{ return 401; }} }}
}}"""


@contextlib.contextmanager
def servers():
    """web.test and evil.test serve anyone, and api.test only who has the token."""
    make_tree(ROOT, "files/", user="root")
    (ROOT / "nginx.conf").write_text(NGINX)
    sh(f"""mkdir -p /var/lib/nginx /var/log/nginx /var/lib/misc {HOST_ROOTS.parent}
        head -c {PLAIN_MEBIBYTES}M /dev/zero >files/big
        openssl req -config /dev/null -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test \
            -addext subjectAltName=DNS:web.test,DNS:api.test -keyout key.pem -out {HOST_ROOTS} 2>/dev/null""", cwd=ROOT)
    internet.create_network()
    lines = [["nginx", "-c", ROOT / "nginx.conf"],
             ["dnsmasq", "-k", "--no-resolv", "--no-hosts", "--local=/#/", "--user=root", "--bind-interfaces",
              f"--listen-address={NAME_SERVER}", f"--host-record=web.test,api.test,evil.test,{NEAR4}"]]
    started = [subprocess.Popen([*ENTER, *line], env=ENVIRONMENT) for line in lines]
    try:
        wait_for(lambda: is_up(NEAR4, 443) and is_up(NAME_SERVER, 53), "the servers")
        yield
    finally:
        for server in started:
            server.kill()


class Shell(subprocess.Popen):
    """Lasts for all the fetches, as some sandboxes take long to start."""

    def __init__(self, line, confined=True):
        super().__init__(line, cwd=PROJECT, env=ENVIRONMENT, text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.confined = confined
        assert (self.ask("curl -fs -o /dev/null http://evil.test/; echo $?") != ["0"]) == confined

    def ask(self, script):
        print(proven(f"answer=$({script})", self.confined), 'echo "$answer"', sep="\n", file=self.stdin, flush=True)
        answer = self.stdout.readline()
        assert answer, f"{self.args} ended"
        return answer.split()

    def speed(self, url, mebibytes, version="1.1"):
        """In MiB/s, as curl times it from the first byte."""
        status, used, size, first, last = self.ask(
            f"curl -sS4 --http{version} --proxytunnel --tls13-ciphers {CIPHER} -r 0-{(mebibytes << 20) - 1} "
            f"""-H "Authorization: Bearer $FORGE_KEY" -o /dev/null {url} """
            "-w '%{http_code} %{http_version} %{size_download} %{time_starttransfer} %{time_total}'")
        assert (status, used, int(size)) == ("206", version, mebibytes << 20)
        return mebibytes / (float(last) - float(first))


def compare(title, contenders, rounds=ROUNDS):
    """Each is set against the direct fetch of its own round. The first round only warms up."""
    seen = bench.in_turns(contenders, rounds + 1, {"sandbox-runtime": 3 + 1})
    for name, rates in seen.items():
        ratios = [rate / direct for rate, direct in zip(rates[1:], seen["direct"][1:])]
        print(f"{title}, {name}: {spread(rates[1:], 1)} MiB/s, {statistics.median(ratios):.2f} of direct", flush=True)


def relayed(direct):
    with (Shell([CORDON, *run_line("-q", "--allow", "web.test"), "sh"]) as ours,
          Shell([*AS_DEV, *bench.sandbox_runtime(allowedDomains=["web.test"]), "sh"]) as theirs):
        shells = {"direct": direct, "cordon": ours, "sandbox-runtime": theirs}
        for scheme, size in ("http", PLAIN_MEBIBYTES), ("https", TLS_MEBIBYTES):
            compare(f"{scheme.upper()}, {size} MiB", {
                name: functools.partial(shell.speed, f"{scheme}://web.test/big", size)
                for name, shell in shells.items()})


def credited(direct):
    """The shells hold placeholders, so the server's answer shows that a proxy has put the token in."""
    policy = {"include": ["default"], "credentials": [credential(hosts=["api.test"], env="FORGE_KEY")]}
    peer = bench.sandbox_runtime(
        {"credentials": {"envVars": [{"name": "FORGE_KEY", "mode": "mask", "injectHosts": ["api.test"]}]}},
        allowedDomains=["api.test"], tlsTerminate={})
    with Shell([CORDON, *run_line("-q", policy=policy), "sh"]) as ours, Shell([*AS_DEV, *peer, "sh"]) as theirs:
        assert all(shell.ask("echo $FORGE_KEY") != [TOKEN] for shell in (ours, theirs))
        shells = {"direct": direct, "cordon": ours}
        for version, peers in ("1.1", {"sandbox-runtime": theirs}), ("2", {}):
            compare(f"With a credential, HTTP/{version}, {TLS_MEBIBYTES} MiB", {
                name: functools.partial(shell.speed, "https://api.test/big", TLS_MEBIBYTES, version)
                for name, shell in {**shells, **peers}.items()}, 5)


HOLD = f"""import socket, sys
address, held = (socket.gethostbyname("web.test"), 80), []
for _ in range({CONNECTIONS}):
    held.append(socket.create_connection(address))
    held[-1].send(b"GET / HTTP/1.1\\r\\nHost: web.test\\r\\n\\r\\n")
    assert held[-1].recv(999).endswith(b"web.test")
print(flush=True)
sys.stdin.read()"""


def memory():
    line = [CORDON, *run_line("-q", "--allow", "web.test"), "sh", "-c", proven('python3 -Sc "$0"'), HOLD]
    with subprocess.Popen(line, cwd=PROJECT, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as run:
        assert run.stdout.readline()
        proxy = int(sh(f"pgrep -P {run.pid} cordon-proxy"))
        assert len(os.listdir(f"/proc/{proxy}/fd")) > 2 * CONNECTIONS
        peak = int(sh(f"awk '/VmHWM/ {{print $2}}' /proc/{proxy}/status"))
    assert run.returncode == 0
    print(f"{CONNECTIONS:,} open connections: the proxy's peak resident memory is {peak / 1024:.1f} MiB")


def main():
    resource.setrlimit(resource.RLIMIT_NOFILE, (3 * CONNECTIONS, 3 * CONNECTIONS))
    bench.let_sandboxes_mount_proc()
    with servers():
        assert subprocess.run([CORDON, "doctor"], stdout=subprocess.DEVNULL).returncode == 0
        # See accelerator() in tests/vm/guest.py.
        for switch in pathlib.Path("/sys/devices/system/cpu").glob("cpu*/online") if bench.is_guest() else []:
            calls.write(switch, "1", 0)
        version = json.loads((bench.PEER / "package.json").read_text())["version"]
        bench.begin(f"The proxy, and sandbox-runtime {version}")
        with Shell([*AS_DEV, "sh"], confined=False) as direct:
            relayed(direct)
            credited(direct)
        memory()


if __name__ == "__main__":
    main()
