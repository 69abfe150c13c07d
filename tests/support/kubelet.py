"""The one thing that a real API server asks a kubelet for here: containers' logs."""

import contextlib
import http.server
import ssl
import threading
import time
from collections import defaultdict
from urllib.parse import parse_qsl, urlsplit

from trainstack.resident.facts import seconds, stamp


class Log:
    def __init__(self):
        self.lines, self.has_ended, self.changed = [], False, threading.Condition()

    def print(self, *texts, at=None):
        """Each line has the time `at`, or now, and is a little later than the one before."""
        with self.changed:
            for text in texts:
                nanos = max(
                    int(at * 1e9) if at else time.time_ns(), self.lines[-1][0] + 1 if self.lines else 0
                )
                self.lines.append((nanos, text if isinstance(text, bytes) else text.encode()))
            self.changed.notify_all()

    def end(self):
        with self.changed:
            self.has_ended = True
            self.changed.notify_all()


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        address = urlsplit(self.path)
        query, (*_, pod, container) = dict(parse_qsl(address.query)), address.path.split("/")
        log, since = self.server.logs[pod, container], seconds(query.get("sinceTime")) * 1e9
        done = max(len(log.lines) - int(query.get("tailLines", 10**9)), 0)
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        with contextlib.suppress(OSError):
            while True:
                is_last, new = log.has_ended or "follow" not in query, log.lines[done:]
                done += len(new)
                if text := b"".join(_line(*each, "timestamps" in query) for each in new if each[0] >= since):
                    self.wfile.write(b"%x\r\n%s\r\n" % (len(text), text))
                if is_last:
                    return self.wfile.write(b"0\r\n\r\n")
                with log.changed:
                    log.changed.wait_for(lambda done=done: log.has_ended or len(log.lines) > done)

    def log_message(self, *_):
        pass


def _line(nanos, text, is_stamped):
    moment = b"%s.%09dZ " % (stamp(nanos // 10**9)[:-1].encode(), nanos % 10**9)
    return moment * is_stamped + text + b"\n"


class _Server(http.server.ThreadingHTTPServer):
    request_queue_size = 1024

    def handle_error(self, *_):
        pass


@contextlib.contextmanager
def kubelet(cluster):
    """Gives its port, and a `Log` for each pod and container. It borrows the API server's certificate."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(cluster.ca_file, cluster.ca_file.with_suffix(".key"))
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        server.logs = defaultdict(Log)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server.server_address[1], server.logs
        finally:
            server.shutdown()
