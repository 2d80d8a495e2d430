"""Servers that want credentials, in the guest's internet, under a CA that the guest trusts.

    git.test       `git http-backend` behind nginx; takes USER and TOKEN
    registry.test  the files in ROOT/registry, by nginx; takes TOKEN as a bearer
    api.test       web_api.py, in HTTP/1.1 only; elsewhere.test is the same server
    h2.test        web_api.py behind nginx, which speaks HTTP/2 as well
    misnamed.test, selfsigned.test, expired.test   web_api.py with such a certificate

Use the fixture `forge`, or enter `Forge()` once internet.start() and sites.start() have run.
"""

import base64
import json
import os
import pathlib
import secrets
import shutil
import ssl
import subprocess
import sys

import sites
from harness import empty, sh, wait_for
from internet import ENTER

ROOT = pathlib.Path("/run/forge")
HOST_ROOTS = pathlib.Path("/etc/ssl/certs/ca-certificates.crt")
FRONT, SERVICE, GRPC = "203.0.113.20", "203.0.113.21", "203.0.113.22"
USER, TOKEN = "x-access-token", f"real-{secrets.token_hex(16)}"
BEARER, BASIC = f"Bearer {TOKEN}", "Basic " + base64.b64encode(f"{USER}:{TOKEN}".encode()).decode()
CERTIFIED = ["git.test", "registry.test", "api.test", "elsewhere.test", "h2.test", "grpc.test", "*.wild.test"]

NGINX = f"""daemon off; master_process off; user root; pid {ROOT}/nginx.pid; events {{}}
http {{
    log_format json escape=json '{{"host": "$host", "method": "$request_method", "target": "$request_uri", '
        '"protocol": "$server_protocol", "headers": {{"authorization": "$http_authorization", '
        '"content-encoding": "$http_content_encoding", "transfer-encoding": "$http_transfer_encoding", '
        '"git-protocol": "$http_git_protocol"}}}}';
    access_log {ROOT}/requests.jsonl json;
    ssl_certificate {ROOT}/server.pem; ssl_certificate_key {ROOT}/key.pem;
    client_max_body_size 0; client_body_temp_path {ROOT}/bodies;
    server {{
        listen {FRONT}:443 ssl http2; server_name git.test;
        location / {{
            if ($http_authorization != "{BASIC}") {{
                add_header WWW-Authenticate 'Basic realm="git"' always; return 401;
            }}
            fastcgi_pass unix:{ROOT}/cgi; fastcgi_read_timeout 1h;
            fastcgi_param SCRIPT_FILENAME /usr/lib/git-core/git-http-backend;
            fastcgi_param GIT_PROJECT_ROOT {ROOT}/git; fastcgi_param GIT_HTTP_EXPORT_ALL 1;
            fastcgi_param REMOTE_USER {USER}; fastcgi_param PATH_INFO $uri;
            fastcgi_param REQUEST_METHOD $request_method; fastcgi_param QUERY_STRING $query_string;
            fastcgi_param CONTENT_TYPE $content_type; fastcgi_param CONTENT_LENGTH $content_length;
        }}
    }}
    server {{
        listen {FRONT}:443; server_name registry.test; root {ROOT}/registry;
        if ($http_authorization != "{BEARER}") {{ return 401; }}
        location / {{ try_files $uri $uri/index.json =404; }}
    }}
    server {{
        listen {FRONT}:443; server_name h2.test; keepalive_requests 50;
        location / {{
            proxy_pass http://{SERVICE}; proxy_http_version 1.1; proxy_set_header Via nginx;
            proxy_buffering off; proxy_request_buffering off; proxy_read_timeout 1h;
            # With its usual buffers of one page, nginx is so slow that a large transfer seems to hang.
            proxy_buffer_size 256k; proxy_buffers 4 256k; client_body_buffer_size 1m;
        }}
    }}
}}"""

# An emulator runs ChaCha20 without vector instructions many times faster than anything else.
FAST_CIPHER, NO_VECTORS = "TLS_CHACHA20_POLY1305_SHA256", {"OPENSSL_ia32cap": "0:0"}
OPENSSL_CONF = f"openssl_conf = a\n[a]\nssl_conf = b\n[b]\nsystem_default = c\n[c]\nCiphersuites = {FAST_CIPHER}\n"

CERTIFICATES = f"""
    for key in key ca-key; do openssl ecparam -name prime256v1 -genkey -noout -out $key.pem; done
    make() {{ openssl req -config /dev/null -x509 -subj /CN=$1 -out $1.pem "${{@:2}}"; }}
    make ca -key ca-key.pem -addext basicConstraints=critical,CA:TRUE -addext keyUsage=keyCertSign
    make selfsigned -key key.pem -addext subjectAltName=DNS:selfsigned.test
    make server -key key.pem -CA ca.pem -CAkey ca-key.pem -addext subjectAltName=DNS:{",DNS:".join(CERTIFIED)}
    openssl x509 -new -subj /CN=expired -force_pubkey <(openssl pkey -in key.pem -pubout) -days -1 \
        -CA ca.pem -CAkey ca-key.pem -extfile <(echo subjectAltName=DNS:expired.test) -out expired.pem
"""


class Forge:
    def __enter__(self):
        empty(ROOT)
        ROOT.chmod(0o700)
        (ROOT / "nginx.conf").write_text(NGINX)
        (ROOT / "openssl.conf").write_text(OPENSSL_CONF)
        (ROOT / "requests.jsonl").touch()
        sh(CERTIFICATES, cwd=ROOT)
        HOST_ROOTS.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / "ca.pem", HOST_ROOTS)
        subprocess.run([*ENTER, "ip", "-batch", "-"], check=True, text=True,
                       input="".join(f"address replace {each}/32 dev uplink\n" for each in [FRONT, SERVICE, GRPC]))
        self.log, self.servers = open(ROOT / "requests.jsonl"), []
        self.start("fcgiwrap", "-s", f"unix:{ROOT}/cgi")
        self.start("nginx", "-c", ROOT / "nginx.conf", until=(FRONT, 443))
        self.start(sys.executable, "-Sm", "web_api", ROOT, SERVICE, until=(SERVICE, 80))
        return self

    def __exit__(self, *exception):
        for server in self.servers:
            server.kill()
            server.wait()
        self.log.close()
        HOST_ROOTS.unlink()
        shutil.rmtree(ROOT)

    def start(self, *line, until=None):
        self.servers.append(subprocess.Popen([*ENTER, *line], stdin=subprocess.DEVNULL,
                                             env={**os.environ, **NO_VECTORS, "OPENSSL_CONF": ROOT / "openssl.conf"}))
        wait_for(lambda: not until or sites.is_up(*until), f"a server at {until}", 300)

    def start_grpc(self):
        """grpc.test, which takes a while to start."""
        self.start(sys.executable, "-m", "web_api", ROOT, GRPC, "grpc", until=(GRPC, 443))

    def requests(self, at_least=0):
        """Those since the last call. nginx logs one only after it has answered."""
        found = []
        wait_for(lambda: found.extend(map(json.loads, self.log.readlines())) or len(found) >= at_least,
                 f"{at_least} requests")
        return found

    def forget(self):
        """nginx has one process, so after a handshake it has logged all that it answered before."""
        ssl.get_server_certificate((FRONT, 443))
        self.requests()

    def arrivals(self, at_least=0):
        """Each as (method, target, whether the real token came with it)."""
        return [(request["method"], request["target"], holds_token(json.dumps(request)))
                for request in self.requests(at_least)]

    def repository(self, name, script="echo hello >README"):
        """Makes https://git.test/NAME.git, with one commit of what the script writes."""
        bare, draft = ROOT / "git" / f"{name}.git", ROOT / "draft"
        shutil.rmtree(bare, ignore_errors=True)
        empty(draft)
        sh(f"""git init -q --template= --bare {bare}; {script}
            export GIT_DIR={bare} GIT_WORK_TREE=.; git add .; git commit -qm First""", cwd=draft)
        return bare


def holds_token(text):
    data = text.encode(errors="replace") if isinstance(text, str) else text
    return TOKEN.encode() in data or BASIC.split()[1].encode() in data


def credential(name="api", hosts=("api.test", "h2.test"), **keys):
    """An entry for a policy, whose secret is in with_token()."""
    sending = {} if "basic" in keys else {"header": "Authorization: Bearer {secret}"}
    return {"name": name, "from": {"env": "FORGE_KEY"}, "hosts": hosts, **sending, **keys}


def with_token(**more):
    """An environment for `cordon run`."""
    return {**os.environ, **NO_VECTORS, "FORGE_KEY": TOKEN, **more}
