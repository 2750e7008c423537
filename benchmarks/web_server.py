"""A folder's files, from a web server that cannot be listed and takes 50 ms a request."""

import contextlib
import functools
import http.server
import multiprocessing
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path

_DELAY_SECONDS = 0.05


class _Slow(http.server.SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self) -> None:
        time.sleep(_DELAY_SECONDS)
        file = Path(self.translate_path(self.path))
        if not file.is_file():
            return self.send_error(404)
        asked = re.match(r"bytes=(\d+)-(\d+)", self.headers["Range"] or "")
        first, stop = (int(asked[1]), int(asked[2]) + 1) if asked else (0, file.stat().st_size)
        self._answer(206 if asked else 200, stop - first)
        if self.command == "GET":
            with file.open("rb") as opened:
                self.connection.sendfile(opened, first, stop - first)
        return None

    do_HEAD = do_GET

    def do_POST(self) -> None:
        """fsspec uploads in chunks, each after a line with its size."""
        with Path(self.translate_path(self.path)).open("wb") as out:
            while size := int(self.rfile.readline(), 16):
                out.write(self.rfile.read(size))
                self.rfile.readline()
        self.rfile.readline()
        self._answer(201, 0)

    def _answer(self, code: int, size: int) -> None:
        self.send_response(code)
        self.send_header("Content-Length", str(size))
        self.end_headers()

    def log_message(self, *arguments: object) -> None:
        pass


class _Server(http.server.ThreadingHTTPServer):
    request_queue_size = 256


@contextlib.contextmanager
def serving(folder: Path) -> Iterator[str]:
    """The folder's URL. The server has a process of its own, so that it takes no turns with the loader's threads."""
    os.environ["no_proxy"] = "127.0.0.1"
    with _Server(("127.0.0.1", 0), functools.partial(_Slow, directory=folder)) as server:
        process = multiprocessing.get_context("fork").Process(target=server.serve_forever, daemon=True)
        process.start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            process.terminate()
