"""A company's proxy: Squid with the rules that Debian ships, and a login."""

import contextlib
import pathlib
import subprocess

import cloud
import sites
from harness import empty, sh, wait_for
from internet import ENTER, FAR4, NAME_SERVER

ROOT = pathlib.Path("/run/squid")
PORT, PASSWORD = 3129, "made-up-password"
URL = f"http://worker:{PASSWORD}@echo.test:{PORT}"

CONFIGURATION = f"""http_port {FAR4}:{PORT}
acl SSL_ports port 443
acl Safe_ports port 80 21 443 70 210 1025-65535
http_access deny !Safe_ports
http_access deny CONNECT !SSL_ports
auth_param basic program /usr/lib/squid/basic_ncsa_auth {ROOT}/users
acl staff proxy_auth REQUIRED
http_access allow staff
http_access deny all
cache deny all
cache_effective_user nobody
dns_nameservers {NAME_SERVER}
hosts_file {ROOT}/hosts
logformat short %rm %ru %>Hs
access_log stdio:{ROOT}/access.log short
cache_log {ROOT}/cache.log
pid_filename none
pinger_enable off
shutdown_lifetime 0 seconds
visible_hostname squid.test
"""


@contextlib.contextmanager
def squid():
    """It alone resolves the names of cloud.py. Gives a function that lists its finished requests."""
    empty(ROOT)
    ROOT.chmod(0o1777)
    (ROOT / "squid.conf").write_text(CONFIGURATION)
    (ROOT / "hosts").write_text(cloud.HOSTS)
    (ROOT / "users").write_text("worker:" + sh(f"openssl passwd -apr1 {PASSWORD}"))
    with subprocess.Popen([*ENTER, "squid", "-N", "-f", ROOT / "squid.conf"]) as process:
        try:
            wait_for(lambda: sites.is_up(FAR4, PORT) or process.poll() is not None)
            assert process.poll() is None, (ROOT / "cache.log").read_text()
            yield lambda: (ROOT / "access.log").read_text().splitlines()
        finally:
            process.terminate()
