"""Keeps one comment on a pull request up to date, through GitHub's REST API."""

import contextlib
import http.client
import itertools
import json
import time
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from kernelgate.errors import KernelgateError

_PAGE_SIZE = 100  # the most that GitHub gives
_TIMEOUT_SECONDS = 30
_RETRY_SECONDS = (2, 10, 30)


class Refused(KernelgateError):
    """GitHub did not do as asked."""


class _Unavailable(Refused):
    """It failed or could not be reached, which may pass."""


@dataclass(frozen=True)
class GitHub:
    api: str
    token: str = field(repr=False)
    repository: str

    def open_requests(self, head: str, commit: str) -> list[int]:
        """Return the pull requests whose `head`, as OWNER:BRANCH, is at `commit`."""
        path = f"repos/{self.repository}/pulls?{urllib.parse.urlencode({'head': head})}"
        found = _retried(lambda: self._call("GET", path))
        return [request["number"] for request in found if request["head"]["sha"] == commit]

    def keep_comment(
        self, number: int, name: str, commit: str, text: str, *, only_update: bool
    ) -> None:
        """Make `text` the comment called `name`, unless a later commit has been pushed."""
        # It starts again from the list, as a comment may have been made despite the error.
        _retried(lambda: self._keep_comment(number, name, commit, text, only_update))

    def _keep_comment(
        self, number: int, name: str, commit: str, text: str, only_update: bool
    ) -> None:
        marker, repository = f"<!-- {name} -->\n", f"repos/{self.repository}"
        marked = (
            comment
            for comment in self._comments(number)
            if (comment.get("body") or "").startswith(marker)
        )
        comment = next(filter(self._is_ours, marked), None)
        if comment is None and only_update:
            return
        if self._call("GET", f"{repository}/pulls/{number}")["head"]["sha"] != commit:
            raise Refused("the pull request has a newer commit")
        if comment is None:
            self._call("POST", f"{repository}/issues/{number}/comments", marker + text)
        else:
            self._call("PATCH", f"{repository}/issues/comments/{comment['id']}", marker + text)

    def _comments(self, number: int) -> Iterator[dict[str, Any]]:
        path = f"repos/{self.repository}/issues/{number}/comments"
        for page in itertools.count(1):
            comments = self._call("GET", f"{path}?per_page={_PAGE_SIZE}&page={page}")
            yield from comments
            if len(comments) < _PAGE_SIZE:
                return

    def _is_ours(self, comment: dict[str, Any]) -> bool:
        """A person may paste the marker, and the token could edit that comment too."""
        author = comment.get("user") or {}
        if author.get("type") == "Bot":
            return True
        try:
            return bool(author.get("login") == self._call("GET", "user")["login"])
        except _Unavailable:
            raise
        except Refused:  # a workflow's own token is no user's
            return False

    def _call(self, method: str, path: str, text: str | None = None) -> Any:
        request = urllib.request.Request(
            f"{self.api}/{path}",
            None if text is None else json.dumps({"body": text}).encode(),
            {
                "Accept": "application/vnd.github+json",
                "Content-Type": "application/json",
                "X-GitHub-Api-Version": "2022-11-28",
            },
            method=method,
        )
        request.add_unredirected_header("Authorization", f"Bearer {self.token}")
        try:
            with urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS) as response:
                return json.load(response)
        except (OSError, ValueError, http.client.HTTPException) as error:
            is_final = isinstance(error, urllib.error.HTTPError) and error.code < 500
            kind = Refused if is_final else _Unavailable
            raise kind(f"{method} {path} failed: {error}") from error


def _retried(attempt: Callable[[], Any]) -> Any:
    for seconds in _RETRY_SECONDS:
        with contextlib.suppress(_Unavailable):
            return attempt()
        time.sleep(seconds)
    return attempt()
