"""A real S3 server on loopback, and a proxy before it that adds delay and faults."""

import http.client
import os
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY, SECRET = "test-access-key", "test-secret-key"


def environment(port):
    return {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }


@contextmanager
def server(kind, folder):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = {
        "moto": [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)],
        "minio": ["minio", "server", str(folder), "--address", f"127.0.0.1:{port}"],
    }[kind]
    minio = {"ROOT_USER": KEY, "ROOT_PASSWORD": SECRET, "UPDATE": "off", "BROWSER": "off"}
    variables = os.environ | {f"MINIO_{name}": value for name, value in minio.items()}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=variables, **quiet) as process:
        try:
            for _ in range(600):
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.1)
            yield port
        finally:
            process.kill()


class Proxy(ThreadingHTTPServer):
    """`fault(method, path)` may return a status, "drop", "cut" (mid-body) or "unconditional"."""

    request_queue_size = 128

    def __init__(self, port, delay_s=0.0):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.port, self.delay_s, self.requests = port, delay_s, []
        self.fault = lambda method, path: None
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.socket.close()

    def handle_error(self, *_):
        """Clients hang up on purpose."""


class _Relay(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.command, self.path, self.headers.get("Range")))
        time.sleep(self.server.delay_s)
        fault = self.server.fault(self.command, self.path)
        self.close_connection = fault in ("drop", "cut")
        if isinstance(fault, int):
            code = {403: "AccessDenied", 500: "InternalError", 503: "SlowDown"}[fault]
            text = f"<Error><Code>{code}</Code><Message>{KEY}</Message></Error>".encode()
            self._reply(fault, [("Content-Length", str(len(text)))], text)
        elif fault != "drop":
            headers = {
                name: value
                for name, value in self.headers.items()
                if not (fault == "unconditional" and name.startswith("If-"))
            }
            upstream = http.client.HTTPConnection("127.0.0.1", self.server.port)
            upstream.request(self.command, self.path, body, headers)
            reply = upstream.getresponse()
            data = reply.read()
            upstream.close()
            skipped = ("connection", "transfer-encoding")
            headers = [(k, v) for k, v in reply.getheaders() if k.lower() not in skipped]
            if reply.getheader("Content-Length") is None:
                headers.append(("Content-Length", str(len(data))))
            self._reply(reply.status, headers, data[: len(data) // 2] if fault == "cut" else data)

    def _reply(self, status, headers, data):
        self.send_response_only(status)
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data)

    do_GET = do_PUT = do_POST = do_HEAD = do_DELETE = relay
