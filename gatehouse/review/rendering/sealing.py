"""Takes the values out of the Secrets that a chart renders."""

import hashlib
import re
from collections.abc import Iterable, Iterator

from gatehouse.review.documents import mapping
from gatehouse.review.model import Body
from gatehouse.review.secret_text import is_secret_name

# Charts keep ordinary settings in Secrets too. Hiding `admin` or `8080` everywhere would make a review unreadable.
_ORDINARY_KEY = re.compile(r"(?i)(user|name|host|domain|port|database)$")
_ORDINARY_VALUE = re.compile(r"[a-z]{1,10}|\d{1,5}")


def secrets_in(objects: Iterable[Body]) -> Iterator[str]:
    """Yields the values to hide wherever else they appear."""
    for body in (body for body in objects if body["kind"] == "Secret"):
        for key, value in mapping(body.get("stringData")).items():
            if is_secret_name(key) or not (_ORDINARY_KEY.search(key) or _ORDINARY_VALUE.fullmatch(str(value))):
                yield str(value)


def sealed(body: Body) -> Body:
    """Replaces each value of a Secret with a digest, which still tells whether it changes."""
    if body["kind"] != "Secret":
        return body
    values = mapping(body.get("stringData")).items()
    return {**body, "stringData": {key: hashlib.sha256(ascii(value).encode()).hexdigest() for key, value in values}}
