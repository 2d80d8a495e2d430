"""Real servers in the guest's internet: dnsmasq, nginx with TLS, sshd, tinyproxy, and a capture."""

import pathlib
import subprocess

import calls
import internet
from harness import empty, make_tree, sh, wait_for
from internet import ENTER, FAR4, NEAR4, NEAR6

ROOT = pathlib.Path("/run/sites")
CERTIFICATE = ROOT / "certificate.pem"
UPSTREAM_PORT = 3128

RECORDS = {
    "web.test": f"{NEAR4},{NEAR6}", "evil.test": NEAR4, "a.wild.test": NEAR4, "b.a.wild.test": NEAR4,
    "wild.test": NEAR4, "no.wild.test": NEAR4, "six.test": NEAR6, "echo.test": FAR4,
    "wiki.corp.test": NEAR4, "intranet.test": internet.PRIVATE, "private.wild.test": internet.PRIVATE,
    "loop.test": "127.0.0.1", "self.test": internet.HOST4, "link.test": internet.LINK_LOCAL,
    "zero.test": "0.0.0.0", "mapped.test": "::ffff:127.0.0.1", "two-faced.test": f"127.0.0.1,{NEAR6}",
    # The shipped policies name these. Here they are this server too.
    **dict.fromkeys(["storage.googleapis.com", "github.com", "lfs.github.com", "github-cloud.githubusercontent.com",
                     "github-cloud.s3.amazonaws.com"], NEAR4),
    # For forge.py.
    **dict.fromkeys(["git.test", "h2.test", "registry.test"], "203.0.113.20"),
    **dict.fromkeys(["api.test", "elsewhere.test", "misnamed.test", "selfsigned.test", "expired.test"],
                    "203.0.113.21"),
    "grpc.test": "203.0.113.22",
}

NGINX = f"""daemon off; master_process off; pid {ROOT}/nginx.pid; events {{ worker_connections 8192; }}
http {{
    keepalive_timeout 1h;
    log_format names '$host $request'; access_log {ROOT}/access.log names;
    ssl_certificate {CERTIFICATE}; ssl_certificate_key {ROOT}/key.pem;
    server {{
        listen {NEAR4}:80; listen {NEAR4}:443 ssl; SIX
        location / {{ return 200 $host; }}
        location /files {{ root {ROOT}; }}
        location ~ ^/redirecting/(.*[.]zip)$ {{
            return 302 https://storage.googleapis.com/proxy-golang-org-prod/$1?Signature=a%2Fb;
        }}
        location /redirecting/ {{ alias {ROOT}/files/go/; }}
        location /proxy-golang-org-prod/ {{ alias {ROOT}/files/go/; }}
        location /lfs/ {{ root {ROOT}/files; default_type application/vnd.git-lfs+json; error_page 405 =200 $uri; }}
    }}
}}""".replace("SIX", f"listen [{NEAR6}]:80; listen [{NEAR6}]:443 ssl;" * internet.HAS_IPV6)

SSHD = f"""HostKey {ROOT}/host_key
AuthorizedKeysFile {ROOT}/user_key.pub
StrictModes no
KexAlgorithms curve25519-sha256
ListenAddress {NEAR4}:22
"""

TINYPROXY = f"""Listen {FAR4}
Port {UPSTREAM_PORT}
BasicAuth worker s3cret
LogFile "{ROOT}/tinyproxy.log"
LogLevel Connect
"""


def is_up(host, port):
    try:
        calls.dial(host, port).close()
        return True
    except OSError:
        return False


def start():
    empty(ROOT)
    make_tree(ROOT, "files/", user="root")
    for name, text in [("nginx.conf", NGINX), ("sshd_config", SSHD), ("tinyproxy.conf", TINYPROXY)]:
        (ROOT / name).write_text(text)
    names = ",".join(f"DNS:{name}" for name in [*RECORDS, "pinned.test"])
    sh(f"""mkdir -p /run/sshd /var/lib/nginx /var/log/nginx /var/lib/misc
        openssl req -config /dev/null -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test \
            -addext subjectAltName={names} -keyout key.pem -out {CERTIFICATE} 2>/dev/null
        ssh-keygen -qt ed25519 -N '' -f host_key; ssh-keygen -qt ed25519 -N '' -f user_key
        chown dev user_key""", cwd=ROOT)
    lines = [
        ["dnsmasq", "-k", "--no-resolv", "--no-hosts", "--local=/#/", "--user=root", "--bind-interfaces",
         f"--listen-address={internet.NAME_SERVER}",
         *[f"--host-record={name},{addresses}" for name, addresses in RECORDS.items()]],
        ["nginx", "-c", ROOT / "nginx.conf"],
        ["/usr/sbin/sshd", "-D", "-f", ROOT / "sshd_config"],
        ["tinyproxy", "-d", "-c", ROOT / "tinyproxy.conf"],
    ]
    servers = [subprocess.Popen([*ENTER, *line], stdin=subprocess.DEVNULL) for line in lines]
    for endpoint in [(internet.NAME_SERVER, 53), (NEAR4, 443), (NEAR4, 22), (FAR4, UPSTREAM_PORT)]:
        wait_for(lambda: is_up(*endpoint), f"a server at {endpoint}")
    return servers


class Capture:
    """Every TCP and UDP packet that arrives in the internet, a line each."""

    def __enter__(self):
        self.process = subprocess.Popen(
            [*ENTER, "tcpdump", "-nlti", "uplink", "-s", "1500", "--immediate-mode", "-Q", "in", "tcp or udp"],
            text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        while "listening on" not in (line := self.process.stderr.readline()):
            assert line, "tcpdump ended"
        return self

    def __exit__(self, *exception):
        calls.echo_datagram(internet.PRIVATE, internet.OTHER_ECHO)
        self.lines = []
        while f"{internet.PRIVATE}.{internet.OTHER_ECHO}" not in (line := self.process.stdout.readline()):
            assert line, "tcpdump ended"
            self.lines.append(line)
        self.process.kill()
        self.process.communicate()
