"""`--post`, against a local double of GitHub's comments and GitLab's notes, as their docs have them."""

import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest
from typer.testing import CliRunner

from gatehouse.cli import app
from gatehouse.errors import CommandError
from gatehouse.review.output import post
from tests.review.plans import entry, k8s, manifest, plan

TOKEN = "token-5d1c"
PATHS = {
    "github": ("/repos/team/edge/issues/7/comments", "PATCH /repos/team/edge/issues/comments"),
    "gitlab": ("/projects/3/merge_requests/7/notes", "PUT /projects/3/merge_requests/7/notes"),
}


class Forge(BaseHTTPRequestHandler):
    def answer(self, status, body, headers=()):
        self.send_response_only(status)
        for header in dict(headers).items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def serve(self):
        server, url = self.server, urlsplit(self.path)
        listing, editing = PATHS[server.kind]
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}").get("body", "")
        if self.headers["Authorization"] != f"Bearer {TOKEN}":
            self.answer(401, {"message": "Bad credentials"})
        elif server.refusals and self.command != "GET":
            self.answer(*server.refusals.pop(0))
        elif url.path == "/user":
            self.answer(
                *(
                    (403, {"message": "Resource not accessible by integration"})
                    if server.me["type"] == "Bot"
                    else (200, server.me)
                )
            )
        elif len(body) > {"github": 65_536, "gitlab": 1_000_000}[server.kind]:
            self.answer(422, {"message": "Body is too long"})
        elif (self.command, url.path) == ("GET", listing):
            query = dict(parse_qsl(url.query))
            size, page = min(100, int(query.get("per_page", 20))), int(query.get("page", 1))
            more = (
                {"Link": f'<{server.url}{listing}?page={page + 1}>; rel="next"'}
                if page * size < len(server.comments)
                else {}
            )
            self.answer(200, server.comments[(page - 1) * size : page * size], more)
        elif (self.command, url.path) == ("POST", listing):
            self.answer(201, server.add(body, server.me))
        elif found := re.fullmatch(rf"{editing}/(\d+)", f"{self.command} {url.path}"):
            server.comments[int(found[1])]["body"] = body
            self.answer(200, server.comments[int(found[1])])
        else:
            self.answer(404, {"message": "Not Found"})

    do_GET = do_POST = do_PATCH = do_PUT = serve


@pytest.fixture(params=PATHS)
def forge(request, tmp_path, monkeypatch):
    server = HTTPServer(("127.0.0.1", 0), Forge)
    server.kind, server.comments, server.refusals, server.pauses = request.param, [], [], []
    server.url, github = f"http://127.0.0.1:{server.server_port}", request.param == "github"
    server.me = {"id": 1, "type": "Bot" if github else "User"}

    def add(body, author):
        server.comments.append({"id": len(server.comments), "body": body, "user" if github else "author": author})
        return server.comments[-1]

    def review(*entries, options=()):
        (tmp_path / "edge.json").write_bytes(plan(*entries))
        return CliRunner().invoke(app, ["review", "--plan", "edge.json", "--post", *options])

    server.add, server.review = add, review
    (tmp_path / "event.json").write_text(json.dumps({"pull_request": {"number": 7}}))
    on_github = {"ACTIONS": "true", "API_URL": server.url, "REPOSITORY": "team/edge", "TOKEN": TOKEN}
    on_github |= {"EVENT_PATH": "event.json", "STEP_SUMMARY": "summary.md"}
    on_gitlab = {"GITLAB_CI": "true", "CI_API_V4_URL": server.url, "GITLAB_TOKEN": TOKEN}
    on_gitlab |= {"CI_MERGE_REQUEST_PROJECT_ID": "3", "CI_MERGE_REQUEST_IID": "7"}
    for name, value in on_github.items():
        monkeypatch.setenv(f"GITHUB_{name}", value if github else "")
    for name, value in on_gitlab.items():
        monkeypatch.setenv(name, "" if github else value)
    monkeypatch.setenv("GH_TOKEN", "")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(post, "time", type("Clock", (), {"time": time.time, "sleep": server.pauses.append}))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def _change(value):
    return entry("a_b.c", {"d": 0}, {"d": value})


def test_it_keeps_one_comment_among_pages_of_others_and_writes_the_summary(forge, tmp_path):
    forge.review(_change(1), options=["--title", "Staging"])
    for _ in range(230):
        forge.add("looks fine", {"id": 2, "type": "User"})
    assert "The comment is posted." in forge.review(_change(1)).stderr
    ours = forge.comments.pop()["body"]
    forge.add(ours, {"id": 2, "type": "User"})  # a person's copy, marker and all
    forge.add(ours, forge.me)

    assert "The comment is up to date." in forge.review(_change(2)).stderr
    assert len(forge.comments) == 233
    assert [comment["id"] for comment in forge.comments if "0 → 2" in comment["body"]] == [232]
    if forge.kind == "github":
        assert "0 → 2" in (tmp_path / "summary.md").read_text()


def test_a_review_that_fails_replaces_the_last_comment(forge):
    forge.review()
    assert forge.review({"address": "damaged"}).exit_code == 1
    assert ["failed to plan" in comment["body"] for comment in forge.comments] == [True]


def test_a_huge_review_fits_the_comment(forge):
    assert forge.review(*(entry(f"a_b.r{n}", {"d": 0}, {"d": f"{n:x>200}"}) for n in range(500))).exit_code == 0
    assert ("Cut to fit" in forge.comments[0]["body"]) == (forge.kind == "github")


def test_it_waits_as_a_rate_limit_says_but_not_for_long(forge):
    reset = {"x-ratelimit-remaining": "0", "x-ratelimit-reset": str(int(time.time()) + 30)}
    forge.refusals += [
        (403, {"message": "You have exceeded a secondary rate limit"}),
        (429, {}, {"Retry-After": "7"}),
        (403, {}, reset),
    ]
    assert forge.review(_change(1)).exit_code == 0
    assert forge.pauses == [60, 7, pytest.approx(30, abs=10)]
    assert len(forge.comments) == 1

    forge.refusals.append((429, {}, {"Retry-After": "3600"}))
    result = forge.review(_change(2))
    assert isinstance(result.exception, CommandError)
    assert "rate limit lasts 3600 s" in str(result.exception)
    assert "d 0 -> 2" in result.stdout


def test_with_a_read_only_token_or_none_the_review_still_decides(forge, monkeypatch):
    forge.refusals.append((403, {"message": "Resource not accessible by integration"}))
    result = forge.review(manifest(k8s("Namespace"), None))
    assert (result.exit_code, forge.comments) == (3, [])
    assert "the token may not comment" in result.stderr

    monkeypatch.setenv(f"{forge.kind.upper()}_TOKEN", "")
    result = forge.review(_change(1))
    assert (result.exit_code, "_TOKEN is not set" in result.stderr) == (0, True)


@pytest.mark.parametrize("token", ["wrong-5d1c", "bro\nken-5d1c"])
def test_a_bad_token_is_an_error_that_does_not_repeat_it(forge, monkeypatch, token):
    monkeypatch.setenv(f"{forge.kind.upper()}_TOKEN", token)
    result = forge.review(_change(1))
    assert isinstance(result.exception, CommandError)
    assert "5d1c" not in result.output + str(result.exception)
