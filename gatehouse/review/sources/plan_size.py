"""Measures a JSON text without parsing it. Parsed, `{},` takes 24 times its size, so bytes alone bound no memory."""

import json

_CHUNK_BYTES = 2**20
_OTHER_BYTES = bytes(set(range(256)) - set(b'"[{'))


def has_more_containers(content: bytes, limit: int) -> bool:
    """True if the text has more than `limit` objects and lists. Brackets in its strings do not count."""
    if content.count(b"{") + content.count(b"[") <= limit:
        return False
    if not (encoding := json.detect_encoding(content)).startswith("utf-8"):
        content = content.decode(encoding, errors="replace").encode()
    marks = content.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _OTHER_BYTES)
    count, in_string = 0, 0
    for start in range(0, len(marks), _CHUNK_BYTES):
        pieces = marks[start : start + _CHUNK_BYTES].split(b'"')
        count += sum(map(len, pieces[in_string::2]))
        in_string = (in_string + len(pieces) - 1) % 2
    return count > limit
