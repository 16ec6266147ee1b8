"""Keeps one comment on the pull request or merge request of the CI job that this runs in."""

import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx

from constructs_lib.checks.arguments import short_hash
from gatehouse.errors import CommandError
from gatehouse.project import read_json
from gatehouse.review.documents import at
from gatehouse.review.model import Report
from gatehouse.review.output import markdown

MAX_SUMMARY_BYTES = 2**20  # of a step, in GitHub Actions
MAX_WAIT_SECONDS = 180  # for rate limits, in all
MAX_PAGES = 100


class _NotPosted(Exception):
    """The comment cannot be posted for an ordinary reason, as in a fork's job. The review is still valid."""


@dataclass(frozen=True, kw_only=True)
class _Thread:
    api: str
    token: str | None
    comments: str
    """The API path that lists and adds comments."""
    comment: str
    """The API path of one comment, without its id."""
    edit: str
    author: str
    limit: int


def _thread() -> _Thread:
    env = os.environ
    if env.get("GITHUB_ACTIONS") and env.get("GITHUB_EVENT_PATH") and env.get("GITHUB_REPOSITORY"):
        if not (number := at(read_json(Path(env["GITHUB_EVENT_PATH"])), "pull_request", "number")):
            raise _NotPosted("this job is not of a pull request")
        issues = f"repos/{env['GITHUB_REPOSITORY']}/issues"
        return _Thread(
            api=env.get("GITHUB_API_URL", ""),
            token=env.get("GITHUB_TOKEN") or env.get("GH_TOKEN"),
            comments=f"{issues}/{number}/comments",
            comment=f"{issues}/comments",
            edit="PATCH",
            author="user",
            limit=markdown.GITHUB_LIMIT,
        )
    if env.get("GITLAB_CI"):
        if not env.get("CI_MERGE_REQUEST_IID"):
            raise _NotPosted("this job is not of a merge request")
        notes = f"projects/{env.get('CI_MERGE_REQUEST_PROJECT_ID')}/merge_requests/{env['CI_MERGE_REQUEST_IID']}/notes"
        return _Thread(
            api=env.get("CI_API_V4_URL", ""),
            token=env.get("GITLAB_TOKEN"),  # the job's own token can only read notes
            comments=notes,
            comment=notes,
            edit="PUT",
            author="author",
            limit=markdown.GITLAB_LIMIT,
        )
    raise CommandError("--post needs a job of GitHub Actions or GitLab CI; elsewhere, use --format markdown")


def post(report: Report, title: str) -> str:
    """Returns what it did, in a sentence."""
    if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            with Path(summary).open("a", encoding="utf-8") as file:
                print(markdown.render(report, title, MAX_SUMMARY_BYTES - 1), file=file)
        except OSError as error:
            raise CommandError(f"cannot write the job summary: {error}") from None
    try:
        thread = _thread()
        if not thread.token:
            raise _NotPosted(f"{'GITHUB' if thread.edit == 'PATCH' else 'GITLAB'}_TOKEN is not set")
        marker = f"<!-- gatehouse review {short_hash(title)} -->\n"
        with httpx.Client(
            base_url=thread.api, headers={"Authorization": f"Bearer {thread.token.strip()}"}, timeout=30
        ) as client:
            return _Forge(client, thread).keep(
                marker, marker + markdown.render(report, title, thread.limit - len(marker))
            )
    except _NotPosted as reason:
        return f"No comment was posted, as {reason}."
    except (httpx.HTTPError, httpx.InvalidURL, ValueError, LookupError, TypeError) as error:
        # The error's message is left out, because it can quote the token.
        raise CommandError(
            f"cannot post the comment ({type(error).__name__}); check the API's address and the token"
        ) from None


class _Forge:
    def __init__(self, client: httpx.Client, thread: _Thread) -> None:
        self._client, self._thread = client, thread
        self._waited = 0.0

    def keep(self, marker: str, body: str) -> str:
        me = self._request("GET", "user")

        def is_ours(comment: Any) -> bool:
            # The token of a GitHub job or app may not ask who it is, and comments as a bot.
            field, mine = ("id", me.json()["id"]) if me.is_success else ("type", "Bot")
            return bool(
                at(comment, self._thread.author, field) == mine and str(comment["body"]).startswith(marker.strip())
            )

        for comment in filter(is_ours, self._comments()):
            edited = self._request(self._thread.edit, f"{self._thread.comment}/{comment['id']}", body)
            if edited.status_code != 404:  # as when it has just been deleted
                self._check(edited)
                return "The comment is up to date."
        self._check(self._request("POST", self._thread.comments, body))
        return "The comment is posted."

    def _comments(self) -> Iterator[Any]:
        for page in range(1, MAX_PAGES + 1):
            # Pages are asked for by number, so that the token is never sent to an address from a response.
            response = self._check(self._request("GET", f"{self._thread.comments}?per_page=100&page={page}"))
            yield from response.json()
            if "next" not in response.links and not response.headers.get("x-next-page"):
                return

    def _request(self, method: str, path: str, body: str | None = None) -> httpx.Response:
        attempt = 0
        while True:
            response = self._client.request(method, path, json=None if body is None else {"body": body})
            # A POST that failed on the server may still have made its comment.
            again = response.is_server_error and method != "POST" and attempt < 2
            if (pause := 1.0 if again else _rate_limit_pause(response, attempt)) is None:
                return response
            attempt, self._waited = attempt + 1, self._waited + pause
            if self._waited > MAX_WAIT_SECONDS:
                raise CommandError(
                    f"cannot post the comment: the API's rate limit lasts {pause:.0f} s more; run the job again then"
                )
            time.sleep(pause)

    def _check(self, response: httpx.Response) -> httpx.Response:
        if response.status_code == 403:
            raise _NotPosted("the token may not comment, which is usual for a fork")
        if not response.is_success:
            request = f"{response.request.method} {response.request.url.path}"
            fix = "run the job again" if response.is_server_error else "check the token"
            raise CommandError(f"cannot post the comment: {request} got {response.status_code}; {fix}")
        return response


def _rate_limit_pause(response: httpx.Response, attempt: int) -> float | None:
    headers = response.headers
    if response.status_code not in (403, 429):
        return None
    if headers.get("retry-after", "").isdecimal():
        return max(1.0, float(headers["retry-after"]))
    for prefix in ("x-ratelimit", "ratelimit"):  # GitHub's, and GitLab's
        if headers.get(f"{prefix}-remaining") == "0" and headers.get(f"{prefix}-reset", "").isdecimal():
            return max(1.0, float(headers[f"{prefix}-reset"]) - time.time())
    return 60.0 * 2**attempt if response.status_code == 429 or "rate limit" in response.text.lower() else None
