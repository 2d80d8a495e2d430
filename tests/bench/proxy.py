"""The proxy beside a direct connection and sandbox-runtime, in one boot. Runs inside a guest."""

import json
import os
import pathlib
import resource
import statistics
import subprocess

import calls
import internet
import sites
from harness import CORDON, as_user, cordon, plant, run_line, sh

MEBIBYTES, ROUNDS, CONNECTIONS = 128, 7, 5000
PEER = pathlib.Path("/src/build/peers/node_modules/@anthropic-ai/sandbox-runtime")
WORK = pathlib.Path("/work/bench")


def wrappers():
    settings = WORK / "srt.json"
    settings.write_text(json.dumps({
        "network": {"allowedDomains": ["web.test"], "deniedDomains": []},
        "filesystem": {"denyRead": [], "allowWrite": ["."], "denyWrite": []}}))
    as_dev = ["setpriv", "--reuid=dev", "--regid=dev", "--clear-groups"]
    return {
        "direct": [*as_dev, "sh", "-c"],
        "cordon": [CORDON, *run_line("-q", "--allow", "web.test"), "sh", "-c"],
        "sandbox-runtime": [*as_dev, "node", PEER / "dist/cli.js", "--settings", settings, "-c"],
    }


def speed(wrapper, scheme, size, confined):
    """MiB/s as curl itself times it, so that no start-up counts. A refusal proves the sandbox on."""
    script = f"""curl -fs -o /dev/null http://evil.test/; echo $?
        curl -fsS4 --proxytunnel --cacert {sites.CERTIFICATE} -o /dev/null -r 0-{(size << 20) - 1} \
            -w '%{{size_download}} %{{speed_download}}' {scheme}://web.test/files/big"""
    status, received, rate = subprocess.run([*wrapper, script], cwd=WORK, env=as_user("dev")["env"], check=True,
                                            text=True, stdout=subprocess.PIPE).stdout.split()
    assert (status != "0") == confined and int(received) == size << 20
    return float(rate) / (1 << 20)


def bulk():
    sh(f"head -c {MEBIBYTES}M /dev/zero >{sites.ROOT}/files/big")
    for scheme, size in [("http", MEBIBYTES), ("https", MEBIBYTES // 16)]:
        rates = {name: [] for name in wrappers()}
        for _ in range(ROUNDS):
            for name, wrapper in wrappers().items():
                # Node takes long to start under emulation, and is far enough behind for three.
                if name != "sandbox-runtime" or len(rates[name]) < 3:
                    rates[name].append(speed(wrapper, scheme, size, name != "direct"))
        for name, seen in rates.items():
            median = statistics.median(seen)
            print(f"{scheme:5} {name:15} {median:6.1f} MiB/s ({min(seen):.1f} to {max(seen):.1f}), "
                  f"{median / statistics.median(rates['direct']):.2f} of direct", flush=True)


HOLD = f"""import socket, sys
address, held = (socket.gethostbyname("web.test"), 80), []
for _ in range({CONNECTIONS}):
    held.append(socket.create_connection(address))
    held[-1].send(b"GET / HTTP/1.1\\r\\nHost: web.test\\r\\n\\r\\n")
    assert held[-1].recv(999).endswith(b"web.test")
print(flush=True)
sys.stdin.read()"""


def memory():
    with subprocess.Popen([CORDON, *run_line("-q", "--allow", "web.test"), "python3", "-Sc", HOLD], cwd=WORK,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as run:
        assert run.stdout.readline()
        proxy = int(sh(f"pgrep -P {run.pid} cordon-proxy"))
        assert len(os.listdir(f"/proc/{proxy}/fd")) > 2 * CONNECTIONS
        peak = int(sh(f"awk '/VmHWM/ {{print $2}}' /proc/{proxy}/status"))
    print(f"{CONNECTIONS} open connections: the proxy's peak resident memory is {peak / 1024:.1f} MiB")


def main():
    resource.setrlimit(resource.RLIMIT_NOFILE, (65536, 65536))
    plant(WORK)
    assert cordon("doctor").returncode == 0
    internet.start()
    sites.start()
    calls.write("/sys/devices/system/cpu/cpu1/online", "1", 0)
    version = json.loads((PEER / "package.json").read_text())["version"]
    print(f"Linux {os.uname().release}, {os.cpu_count()} CPUs, sandbox-runtime {version}")
    bulk()
    memory()


if __name__ == "__main__":
    main()
