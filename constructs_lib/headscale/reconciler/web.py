"""JSON over HTTP, to one address. http.client follows no redirect and uses no proxy, so a token goes nowhere else."""

import http.client
import json
import re
import ssl
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any
from urllib.parse import urlsplit

Object = dict[str, Any]

TIMEOUT_SECONDS = 15


def without_keys(text: str) -> str:
    """Also those in base64, as a Secret has them."""
    return re.sub(r"(hskey-|aHNrZXkt)[-\w+/=]*", "[key]", text)


class Failure(Exception):
    """Why something is not ready. `reason` is the word for its condition."""

    def __init__(self, reason: str, message: str, status: int = 0) -> None:
        super().__init__(without_keys(message)[:500])
        self.reason, self.status = reason, status


class Endpoint:
    def __init__(self, name: str, url: str, tls: ssl.SSLContext | None = None) -> None:
        self.url = url
        self._name, self._tls = name, tls

    def request(self, token: str, method: str, path: str, body: object = None, content: str = "json") -> Object:
        with self.open(token, method, path, body, {"Content-Type": f"application/{content}"}) as response:
            answer: Object = json.loads(response.read())
            return answer

    @contextmanager
    def open(
        self, token: str, method: str, path: str, body: object, headers: dict[str, str]
    ) -> Iterator[http.client.HTTPResponse]:
        parts = urlsplit(self.url)
        connection = (
            http.client.HTTPSConnection(parts.netloc, timeout=TIMEOUT_SECONDS, context=self._tls)
            if parts.scheme == "https"
            else http.client.HTTPConnection(parts.netloc, timeout=TIMEOUT_SECONDS)
        )
        try:
            with closing(connection):
                sent = None if body is None else json.dumps(body)
                connection.request(method, path, sent, {**headers, "Authorization": f"Bearer {token}"})
                response = connection.getresponse()
                if response.status >= 300:
                    raise self._refusal(f"{method} {path.partition('?')[0]}", response)
                yield response
        except (OSError, http.client.HTTPException, ValueError) as error:
            detail = error if isinstance(error, OSError) else type(error).__name__  # the others quote what they got
            raise Failure(f"{self._name}Unavailable", f"no answer from {self.url}: {detail}") from None

    def _refusal(self, request: str, response: http.client.HTTPResponse) -> Failure:
        try:
            detail = json.loads(response.read())["message"]
        except (ValueError, LookupError, TypeError):
            detail = response.reason
        reason = "Unavailable" if response.status in (429, 502, 503, 504) else "Refused"
        return Failure(self._name + reason, f"{request} got {response.status}: {detail}", response.status)
