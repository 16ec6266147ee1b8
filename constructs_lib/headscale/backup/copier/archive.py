"""A copy as one file: a gzipped tar of a manifest, the database and the keys."""

import gzip
import hashlib
import io
import json
import re
import tarfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, fields
from datetime import UTC, datetime
from pathlib import Path
from typing import IO

from .files import Refusal, written
from .names import DATABASE_FILES, KEYS

FORMAT = 1
MANIFEST = "manifest.json"
_CHUNK_BYTES = 1 << 20


@dataclass(frozen=True, kw_only=True)
class Manifest:
    taken_at: str
    database: str
    version: str
    """The version of headscale that last used the database, or "" if that is not known."""
    users: str
    machines: str
    """Both are numbers, or "" if the table could not be read."""
    sha256: dict[str, str]
    """The checksum of each other file."""

    @property
    def summary(self) -> str:
        counts = (("user", self.users), ("machine", self.machines))
        parts = [f"{datetime.fromisoformat(self.taken_at):%Y-%m-%d %H:%M:%S} UTC"]
        parts += [f"headscale {self.version or 'of an unknown version'} on {self.database}"]
        return ", ".join([*parts, *(f"{number} {noun}{'s' * (number != '1')}" for noun, number in counts if number)])


def version_in(text: str) -> tuple[int, ...]:
    """Reads "v0.29.2", or the tag of an image. Returns an empty tuple if there is no version."""
    found = re.search(r"(?:^|:)v?(\d+)\.(\d+)\.(\d+)[^/:]*$", text.partition("@")[0])
    return tuple(map(int, found.groups())) if found else ()


def dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))


def write(path: Path, database: str, facts: Mapping[str, str], files: Mapping[str, Path]) -> Manifest:
    checksums = {}
    for name, source in files.items():
        with source.open("rb") as content:
            checksums[name] = hashlib.file_digest(content, "sha256").hexdigest()
    now = datetime.now(UTC)
    manifest = Manifest(taken_at=now.isoformat(), database=database, sha256=checksums, **facts)
    text = json.dumps({"format": FORMAT, **asdict(manifest)}, indent=1).encode()

    def entry(name: str, size: int) -> tarfile.TarInfo:
        info = tarfile.TarInfo(name)
        info.size, info.mode, info.mtime = size, 0o600, int(now.timestamp())
        return info

    with written(path) as file, tarfile.open("", "w:gz", file, compresslevel=6) as tar:
        tar.addfile(entry(MANIFEST, len(text)), io.BytesIO(text))
        for name, source in files.items():
            with source.open("rb") as content:
                tar.addfile(entry(name, source.stat().st_size), content)
    return manifest


def peek(path: Path) -> Manifest:
    """Reads the manifest alone, and so does not notice damage to the rest."""
    with _opened(path) as (manifest, _, _):
        return manifest


def check(path: Path, *, into: Path | None = None) -> Manifest:
    """Reads all of an archive, and raises Refusal unless it is whole. With `into`, it unpacks the files there."""
    with _opened(path) as (manifest, tar, stream):
        found = {}
        while member := tar.next():
            if member.name not in manifest.sha256 or not member.isfile():
                raise ValueError("it has a file that its manifest does not list")
            found[member.name] = _read(_content(tar, member), into / member.name if into else None)
        for name, checksum in manifest.sha256.items():
            if found.get(name) != checksum:
                raise ValueError(f"{name} does not match its checksum" if name in found else f"it lacks {name}")
        while stream.read(_CHUNK_BYTES):  # gzip's own checksum is at the end, and also covers the manifest
            pass
        return manifest


def check_fit(manifest: Manifest, database: str, image: str) -> None:
    """Raises Refusal if the server could not start on this copy."""
    if manifest.database != database:
        raise Refusal(
            f"the copy is of a {manifest.database} database, and the server uses {database}; "
            f"restore it to a server that uses {manifest.database}"
        )
    copy, server = version_in(manifest.version), version_in(image)
    versions = f"the copy is of headscale {dotted(copy)}, and the server runs {dotted(server)}"
    if copy and server and copy > server:
        raise Refusal(f"{versions}; deploy {dotted(copy)} first, or restore an older copy")
    if copy and server and (copy[0] != server[0] or copy[1] + 1 < server[1]):
        raise Refusal(f"{versions}, which cannot skip a minor version; restore it to {dotted(copy)}, and upgrade that")


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Manifest, tarfile.TarFile, gzip.GzipFile]]:
    try:
        with gzip.GzipFile(path) as stream, tarfile.open(fileobj=stream, mode="r|") as tar:
            if (first := tar.next()) is None or first.name != MANIFEST or not first.isfile():
                raise ValueError(f"it does not start with {MANIFEST}")
            yield _manifest(path, json.loads(_content(tar, first).read(_CHUNK_BYTES))), tar, stream
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, ValueError) as error:
        cause = str(error) if type(error) is ValueError else "it cannot be unpacked"
        raise Refusal(f"{path.name} is damaged, or is not from `gatehouse backup`: {cause}; use another copy") from None


def _manifest(path: Path, document: object) -> Manifest:
    match document:
        case {"format": int(number)} if number > FORMAT:
            raise Refusal(f"{path.name} has the format {number}, and this Gatehouse reads {FORMAT}; use a newer one")
        case {"format": int(), "sha256": dict()} if isinstance(document, dict):
            given = {field.name: document.get(field.name) for field in fields(Manifest) if field.name != "sha256"}
            texts = {name: text for name, text in given.items() if isinstance(text, str) and text.isprintable()}
            database = DATABASE_FILES.get(texts.get("database", ""))
            if texts == given and database and {database} == document["sha256"].keys() - KEYS:
                datetime.fromisoformat(texts["taken_at"])
                return Manifest(sha256=document["sha256"], **texts)
    raise ValueError("its manifest cannot be read")


def _content(tar: tarfile.TarFile, member: tarfile.TarInfo) -> IO[bytes]:
    content = tar.extractfile(member)
    assert content is not None
    return content


def _read(content: IO[bytes], target: Path | None) -> str:
    digest = hashlib.sha256()
    with ExitStack() as stack:
        file = stack.enter_context(written(target)) if target else None
        while chunk := content.read(_CHUNK_BYTES):
            digest.update(chunk)
            if file:
                file.write(chunk)
    return digest.hexdigest()
