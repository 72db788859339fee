"""The few calls of GitHub's REST API that the action makes, for pull request 7 of some/project."""

import contextlib
import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlsplit

TOKEN = "a-token"
BOT = {"login": "github-actions[bot]", "type": "Bot"}
_COMMENTS = "/repos/some/project/issues/7/comments"
_COMMENT = "/repos/some/project/issues/comments/"


@dataclass
class GitHub:
    url: str = ""
    head: str = "c0ffee"
    user: dict = field(default_factory=lambda: BOT)  # whose token it is
    may_write: bool = True
    failures: int = 0  # so many requests get a 502
    comments: list = field(default_factory=list)

    @property
    def bodies(self):
        return [comment["body"] for comment in self.comments]

    def add(self, body, user):
        self.comments.append({"id": len(self.comments), "body": body, "user": user})
        return self.comments[-1]

    def answer(self, method, address, sent):
        path, query = urlsplit(address).path, parse_qs(urlsplit(address).query)
        if self.failures:
            self.failures -= 1
            return 502, {}
        if (method != "GET" and not self.may_write) or (path == "/user" and self.user == BOT):
            return 403, {"message": "Resource not accessible by integration"}
        if (method, path) == ("GET", "/user"):
            return 200, self.user
        if (method, path) == ("GET", "/repos/some/project/pulls/7"):
            return 200, {"head": {"sha": self.head}}
        if (method, path) == ("GET", "/repos/some/project/pulls"):
            is_ours = query["head"] == ["stranger:fix"]
            return 200, [{"number": 7, "head": {"sha": self.head}}] * is_ours
        if (method, path) == ("GET", _COMMENTS):
            size, page = min(100, int(query["per_page"][0])), int(query["page"][0])
            return 200, self.comments[(page - 1) * size : page * size]
        if (method, path) == ("POST", _COMMENTS):
            return 201, self.add(sent["body"], self.user)
        if method == "PATCH" and path.startswith(_COMMENT):
            comment = self.comments[int(path.removeprefix(_COMMENT))]
            comment["body"] = sent["body"]
            return 200, comment
        return 404, {}


@contextlib.contextmanager
def serve_github():
    github = GitHub()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            sent = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "{}")
            is_known = self.headers["Authorization"] == f"Bearer {TOKEN}"
            status, body = github.answer(self.command, self.path, sent) if is_known else (401, {})
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        do_POST = do_PATCH = do_GET

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        github.url = f"http://127.0.0.1:{server.server_port}"
        thread = threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01})
        thread.start()
        try:
            yield github
        finally:
            server.shutdown()
            thread.join()
