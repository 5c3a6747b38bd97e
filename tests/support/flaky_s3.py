"""As much of S3 as the blob store uses, on loopback. It can break off downloads half-way."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def answer(self, status, size):
        self.send_response(status)
        self.send_header("Content-Length", str(size))
        self.end_headers()

    def do_HEAD(self):
        self.answer(200, len(self.server.objects.get(self.path, b"")))

    def do_PUT(self):
        self.server.objects[self.path] = self.rfile.read(int(self.headers["Content-Length"]))
        self.answer(200, 0)

    def do_GET(self):
        rest = self.server.objects[self.path][int(self.headers["Range"].strip("bytes=-")) :]
        self.answer(206, len(rest))
        if self.server.drops and self.server.affects(self.server.objects[self.path]):
            self.server.drops -= 1
            rest, self.close_connection = rest[: int(len(rest) * self.server.share_sent)], True
        self.wfile.write(rest)

    def log_message(self, *_):
        pass


class FlakyS3(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.objects = {}
        self.settings = {
            "s3_endpoint": f"http://127.0.0.1:{self.server_port}",
            "s3_bucket": "team",
            "s3_access_key": "key",
            "s3_secret_key": "secret",
        }
        self.drop(0)

    def drop(self, times, share_sent=0, affects=lambda content: True):
        self.drops, self.share_sent, self.affects = times, share_sent, affects


@contextmanager
def running_flaky_s3():
    with FlakyS3() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
