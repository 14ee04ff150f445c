"""As much of GitHub's API as the workflow uses, on loopback."""

import http.server
import json
import re
import time
import urllib.parse

BASE, HEAD, TARGET = "a" * 40, "b" * 40, "c" * 40
PAGE = 30


class GitHub(http.server.HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.comments, self.limits, self.tokens = [], [], set()
        self.permissions = {"maintainer": "write", "reader": "read"}
        self.pushed_at = "2026-01-01T11:00:00Z"
        self.activity, self.builds = [], 0
        self.states, self.pages_url = ["open"], None  # each look at the pull request takes a state; the last one stays

    def add_comment(self, login, body):
        number = len(self.comments)
        url = f"{self.url}/repos/o/r/issues/comments/{number}"
        self.comments.append({"id": number, "url": url, "user": {"login": login}, "body": body})
        return self.comments[-1]


class Handler(http.server.BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, status, data, **headers):
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(json.dumps(data).encode())

    def do_GET(self):
        github, url = self.server, urllib.parse.urlsplit(self.path)
        sent = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        github.tokens.add(self.headers.get("Authorization"))
        if github.limits and github.limits[0][0] == self.command:
            return self.refuse(github.limits.pop(0)[1])
        repo, path = f"{github.url}/repos/o/r", url.path.removeprefix("/repos/o/r")
        if (self.command, path) == ("POST", "/pages/builds"):
            github.builds += 1
            self.reply(*((201, {"status": "queued"}) if github.pages_url else (404, {"message": "Not Found"})))
        elif self.command != "GET" and len(sent["body"]) > 65_536:
            self.reply(422, {"message": "Body is too long"})
        elif self.command == "POST":
            self.reply(201, github.add_comment("github-actions[bot]", sent["body"]))
        elif self.command == "PATCH":
            (comment := github.comments[int(path.rpartition("/")[2])]).update(sent)
            self.reply(200, comment)
        elif path == "":
            self.reply(200, {"url": repo, "full_name": "o/r", "default_branch": "main"})
        elif path in ("/pulls", "/pulls/7"):
            head = {
                "sha": HEAD,
                "ref": "topic",
                "repo": github.pushed_at and {"pushed_at": github.pushed_at, "url": repo},
            }
            state = github.states.pop(0) if github.states[1:] else github.states[0]
            pull = {"url": f"{repo}/pulls/7", "issue_url": f"{repo}/issues/7", "number": 7, "state": state}
            pull |= {"head": head, "base": {"sha": TARGET}}
            listed = urllib.parse.parse_qs(url.query).items() >= {"state": [state], "head": ["fork:topic"]}.items()
            self.reply(200, pull if path == "/pulls/7" else [pull] * listed)
        elif path == "/activity":
            [ref] = urllib.parse.parse_qs(url.query)["ref"]
            self.reply(200, [push for push in github.activity if push["ref"] == ref])
        elif path == "/pages" and github.pages_url:
            self.reply(200, {"html_url": github.pages_url})
        elif user := re.fullmatch(r"/collaborators/(.*)/permission", path):
            self.reply(200, {"permission": github.permissions.get(user[1], "none")})
        elif path == f"/compare/{TARGET}...{HEAD}":
            self.reply(200, {"url": repo + path, "merge_base_commit": {"sha": BASE}})
        elif path == "/issues/7/comments":
            page = int(urllib.parse.parse_qs(url.query).get("page", ["1"])[0])
            more = {"Link": f'<{repo}{path}?page={page + 1}>; rel="next"'} if page * PAGE < len(github.comments) else {}
            self.reply(200, github.comments[(page - 1) * PAGE : page * PAGE], **more)
        else:
            self.reply(404, {"message": "Not Found"})

    do_POST = do_PATCH = do_GET

    def refuse(self, kind):
        if kind == "primary":
            reset = str(int(time.time()))
            self.reply(403, {"message": "API rate limit exceeded"}, X_RateLimit_Remaining="0", X_RateLimit_Reset=reset)
        elif kind == "forbidden":
            self.reply(403, {"message": "Resource not accessible by integration"})
        else:
            self.reply(kind, {"message": "You have exceeded a secondary rate limit"}, Retry_After="1")
