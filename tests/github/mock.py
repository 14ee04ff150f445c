"""As much of GitHub's API as the workflow uses, on loopback."""

import http.server
import json
import re
import time
import urllib.parse

BASE, HEAD, TARGET = "a" * 40, "b" * 40, "c" * 40
PAGE, BOT = 30, "github-actions[bot]"


class GitHub(http.server.HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.comments, self.limits, self.tokens = [], [], set()
        self.permissions = {"maintainer": "write", "reader": "read"}
        self.pushed_at = "2026-01-01T11:00:00Z"
        self.activity, self.builds = [], 0
        self.states, self.pages_url = ["open"], None  # each look at the pull request takes a state; the last one stays
        self.head, self.base, self.target, self.source, self.author = HEAD, BASE, "main", "fork/r", "someone"
        self.statuses, self.issues = [], []

    def add_issue(self, login, body, title="", state="open"):
        url = f"{self.url}/repos/o/r/issues/{100 + len(self.issues)}"
        issue = {"url": url, "html_url": url, "user": {"login": login}, "title": title, "body": body, "state": state}
        self.issues.append(issue | {"replies": []})
        return self.issues[-1]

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
        elif self.command == "POST" and path.startswith("/statuses/"):
            fits = len(sent["description"]) <= 140 and max(sent["description"]) <= "\uffff"
            if fits and sent["state"] in ("error", "failure", "pending", "success"):
                github.statuses.append(sent | {"sha": path.rpartition("/")[2]})
                return self.reply(201, sent)
            self.reply(422, {"message": "Validation Failed"})
        elif commit := re.fullmatch(r"/commits/(\w+)/status", path):
            latest = {own["context"]: own for own in github.statuses if own["sha"] == commit[1]}
            self.reply(200, {"statuses": list(latest.values())})
        elif self.command != "GET" and len(sent["body"]) > 65_536:
            self.reply(422, {"message": "Body is too long"})
        elif (self.command, path) == ("POST", "/issues"):
            self.reply(201, github.add_issue(BOT, sent["body"], sent["title"]))
        elif path == "/issues":
            self.reply(
                200, [own for own in github.issues if [own["state"]] == urllib.parse.parse_qs(url.query)["state"]]
            )
        elif issue := re.fullmatch(r"/issues/(1\d\d)/comments", path):
            replies = github.issues[int(issue[1]) - 100]["replies"]
            replies += [sent | {"user": {"login": BOT}, "url": repo + path}] * bool(sent)
            self.reply(*((201, replies[-1]) if sent else (200, replies)))
        elif self.command == "POST":
            self.reply(201, github.add_comment(BOT, sent["body"]))
        elif self.command == "PATCH":
            (comment := github.comments[int(path.rpartition("/")[2])]).update(sent)
            self.reply(200, comment)
        elif path == "":
            self.reply(200, {"url": repo, "full_name": "o/r", "default_branch": "main"})
        elif path in ("/pulls", "/pulls/7"):
            head = {
                "sha": github.head,
                "ref": "topic",
                "repo": github.pushed_at and {"pushed_at": github.pushed_at, "url": repo, "full_name": github.source},
            }
            state = github.states.pop(0) if github.states[1:] else github.states[0]
            pull = {"url": f"{repo}/pulls/7", "issue_url": f"{repo}/issues/7", "number": 7, "state": state}
            pull |= {"head": head, "base": {"sha": TARGET, "ref": github.target}, "user": {"login": github.author}}
            wanted = {"state": [state], "head": [f"{github.source.partition('/')[0]}:topic"]}
            listed = urllib.parse.parse_qs(url.query).items() >= wanted.items()
            self.reply(200, pull if path == "/pulls/7" else [pull] * listed)
        elif path == "/activity":
            [ref] = urllib.parse.parse_qs(url.query)["ref"]
            self.reply(200, [push for push in github.activity if push["ref"] == ref])
        elif path == "/pages" and github.pages_url:
            self.reply(200, {"html_url": github.pages_url})
        elif user := re.fullmatch(r"/collaborators/(.*)/permission", path):
            self.reply(200, {"permission": github.permissions.get(user[1], "none")})
        elif path == f"/compare/{TARGET}...{github.head}":
            self.reply(200, {"url": repo + path, "merge_base_commit": {"sha": github.base}})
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
