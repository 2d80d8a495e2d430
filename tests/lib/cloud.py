"""Stands for the services that real clients have built in: nginx, in the guest's internet, before a test's function."""

import contextlib
import http.server
import json
import pathlib
import socketserver
import subprocess
import threading
import types

import forge
import sites
from harness import empty, sh, wait_for
from internet import ENTER

ROOT = pathlib.Path("/run/cloud")
ADDRESS = "203.0.113.23"
NAMES = ["service.test", "github.com", "api.github.com", "s3.eu-west-1.amazonaws.com", "sts.eu-west-1.amazonaws.com",
         "lambda.eu-west-1.amazonaws.com", "api.anthropic.com", "platform.claude.com", "api.openai.com",
         "auth.openai.com", "chatgpt.com", "generativelanguage.googleapis.com", "cloudcode-pa.googleapis.com",
         "oauth2.googleapis.com", "builds.s3.eu-west-1.amazonaws.com"]
HOSTS = f"{ADDRESS} {' '.join(NAMES)}\n"

NGINX = f"""daemon off; master_process off; user root; pid {ROOT}/nginx.pid; events {{}}
http {{
    access_log off; client_max_body_size 0; client_body_temp_path {ROOT}/bodies; large_client_header_buffers 4 32k;
    ssl_certificate {ROOT}/server.pem; ssl_certificate_key {forge.ROOT}/key.pem;
    server {{
        listen {ADDRESS}:443 ssl http2;
        location / {{
            proxy_pass http://unix:{ROOT}/socket; proxy_set_header Host $http_host; proxy_buffering off;
            proxy_set_header Protocol $server_protocol;
        }}
    }}
}}"""


class Handler(http.server.BaseHTTPRequestHandler):
    def serve(self):
        request = types.SimpleNamespace(method=self.command, target=self.requestline.split()[1], headers=self.headers,
                                        host=self.headers["Host"], path=self.path.partition("?")[0],
                                        body=self.rfile.read(int(self.headers.get("Content-Length", 0))))
        self.server.requests.append(request)
        request.status, body, *headers = self.server.answer(request)
        if not isinstance(body, bytes):
            body, headers = json.dumps(body).encode(), [("Content-Type", "application/json"), *headers]
        self.send_response(request.status)
        for header in [*headers, ("Content-Length", str(len(body)))]:
            self.send_header(*header)
        self.end_headers()
        with contextlib.suppress(BrokenPipeError):
            self.wfile.write(body)

    do_GET = do_POST = do_PUT = do_DELETE = serve

    def log_message(self, *arguments):
        pass


@contextlib.contextmanager
def serving(kind, address):
    """A server whose `answer` turns a request into (status, bytes or JSON, *headers). It keeps its `requests`."""
    with kind(address, Handler) as server:
        server.socket.listen(128)
        server.daemon_threads, server.requests, server.answer = True, [], lambda request: (200, {})
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextlib.contextmanager
def cloud(in_hosts_file=True):
    """Needs the `forge` fixture, whose CA it uses. Gives the server, as serving() does."""
    empty(ROOT)
    (ROOT / "nginx.conf").write_text(NGINX)
    sh(f"""openssl req -config /dev/null -x509 -subj /CN=cloud -out {ROOT}/server.pem -key key.pem -CA ca.pem \
        -CAkey ca-key.pem -addext subjectAltName=DNS:{",DNS:".join(NAMES)}
        {" ".join(ENTER)} ip address replace {ADDRESS}/32 dev uplink""", cwd=forge.ROOT)
    hosts = pathlib.Path("/etc/hosts")
    before = hosts.read_text()
    with serving(socketserver.ThreadingUnixStreamServer, str(ROOT / "socket")) as server, \
            subprocess.Popen([*ENTER, "nginx", "-c", ROOT / "nginx.conf"]) as nginx:
        try:
            hosts.write_text(before + HOSTS * in_hosts_file)
            wait_for(lambda: sites.is_up(ADDRESS, 443))
            yield server
        finally:
            hosts.write_text(before)
            nginx.kill()
