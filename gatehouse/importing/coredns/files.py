"""Corefiles and zone files, whether they come from a disk, a ConfigMap or a transfer, and how one finds another."""

import glob
import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from constructs_lib.checks.errors import ConfigError
from constructs_lib.checks.files import check_inside_project, read_bytes
from constructs_lib.checks.tokens import is_token
from gatehouse.importing import documents
from gatehouse.importing.documents import STANDARD_INPUT, Document, Place, dig
from gatehouse.importing.program import Program
from gatehouse.importing.python import Comment

COREFILE, ZONE_FILE = "Corefile", "zone file"

_FIRST_LINE = re.compile(r"(?m)^[ \t]*+[^\s#;].*")
_YAML = re.compile(r"""\s*(---|%|\[|\{(?![$%])|-\s|(".*"|'.*'|[-\w./]+)\s*:(\s|$))""")
_BLOCK = re.compile(r'(?m)^[^\n;"#]*(?<!\S)\{[ \t]*(#.*|\})?$|^import\s')
_SOA = re.compile(r'(?im)^(?:[^\s;"]*+[ \t]++){1,3}SOA\s|^\$(ORIGIN|TTL)\s')


@dataclass(frozen=True, eq=False)
class File:
    name: str
    text: str
    place: Place
    path: Path | None = None
    """Where it is on this machine, if it is there."""
    document: Document | None = None
    origin: str | None = None
    """Of a zone that was transferred."""

    def leave(self, program: Program, line: int, text: str) -> Comment:
        """Records what was not carried over from this line, or with 0 from the whole file."""
        if self.document and self.document.kind == "ConfigMap":
            return program.leave(self.place, f"ConfigMap {self.document.name}, {Place(self.name, line)}", text)
        return program.leave(Place(self.place.file, 0 if self.origin else line), posixpath.basename(self.name), text)


@dataclass(frozen=True, eq=False)
class TextDocument(Document):
    """A file that is not YAML. Its kind is COREFILE or ZONE_FILE."""

    file: File


def kind_of(name: str, text: str) -> str | None:
    first = _FIRST_LINE.search(text)
    if first is None or _YAML.match(first[0]):
        return None
    if _BLOCK.search(text):
        return COREFILE
    return ZONE_FILE if _SOA.search(text) else COREFILE if "corefile" in Path(name).name.lower() else None


def parse(content: bytes, name: str) -> list[Document]:
    """Returns the one document of a Corefile or a zone file, and otherwise those of YAML."""
    if content[:2] in (b"\xff\xfe", b"\xfe\xff") and kind_of(name, _lines(content.decode("utf-16", "replace"))):
        raise ConfigError(f"{name} is UTF-16; save it as UTF-8")
    text = _decoded(content)
    if (kind := kind_of(name, text)) is None:
        return documents.parse(content, name)
    file = File(name, text, Place(name), Path(name) if name != STANDARD_INPUT and Path(name).is_file() else None)
    return [TextDocument({"kind": kind}, file.place, file)]


def _decoded(content: bytes) -> str:
    return _lines(content.decode("utf-8-sig", "replace"))  # a comment may be in any encoding


def _lines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def refuse_tokens(place: object, text: str) -> None:
    if is_token(text):
        raise ConfigError(f"{place} has text that CDKTF would take for one of its own references; remove that")


def files_of(document: Document) -> Iterator[File]:
    if isinstance(document, TextDocument):
        yield document.file
    elif document.kind == "ConfigMap" and isinstance(data := document.get("data"), dict):
        for key, text in data.items():
            if isinstance(text, str):
                yield File(key, _lines(text), document.at("data", key), document=document)


class Neighbours:
    """Finds the files that a Corefile or a zone file names.

    The pod that mounts a ConfigMap says where each file is. Without one, a file is found by the last part of its path.
    """

    def __init__(self, first: File, given: Sequence[File], everything: Sequence[Document]) -> None:
        self._first = first
        home = first.document
        self._near = [each for each in given if not (home and each.document) or _are_neighbours(home, each.document)]
        self._mounted = _mounted(first, self._near, everything)
        self._folder = next((posixpath.dirname(path) for path, each in self._mounted.items() if each is first), "")
        self.used = {first}

    @property
    def knows_the_pod(self) -> bool:
        return bool(self._mounted)

    def find(self, pattern: str) -> list[File]:
        """Returns the files of a path, which may have a `*` or a `?`."""
        name = posixpath.basename(pattern)
        whole = posixpath.normpath(posixpath.join(self._folder, pattern))
        found = [
            file
            for path, file in sorted(self._mounted.items())
            if fnmatchcase(path, whole) and path.count("/") == whole.count("/")
        ] or self._on_disk(pattern)
        if not found and name != "*" and not (self._mounted and re.search("[*?]", name)):
            named = [each for each in self._near if fnmatchcase(posixpath.basename(each.name), name)]
            own = [each for each in named if each.document is self._first.document]
            found = sorted(named if re.search("[*?]", name) else own or named, key=lambda each: each.name)
            if len(found) > 1 and not re.search("[*?]", name):
                places = " and ".join(str(each.place) for each in found[:2])
                raise ConfigError(f"{self._first.place}: {name} is at both {places}; import only the one that it reads")
        found = [each for each in found if each is not self._first]
        self.used.update(found)
        return found

    def _on_disk(self, pattern: str) -> list[File]:
        """An absolute path is the old server's, so ever shorter ends of it are tried in the first file's folder."""
        if (first := self._first.path) is None or "\0" in pattern:
            return []
        parts = pattern.strip("/").split("/")
        for end in ("/".join(parts[start:]) for start in range(len(parts)) if parts[start:] != ["*"]):
            paths = [first.parent / each for each in sorted(glob.glob(end, root_dir=first.parent))]  # noqa: PTH207
            if paths := [each for each in paths if each.is_file()]:
                return [self._read(path, first) for path in paths]
        return []

    def _read(self, path: Path, first: Path) -> File:
        check_inside_project(f"{first}: {path}", path, first)
        known = (each for each in (*self._near, *self.used) if each.path and each.path.samefile(path))
        return next(known, None) or File(
            str(path), _decoded(read_bytes(path, documents.MAX_BYTES)), Place(str(path)), path
        )


def _are_neighbours(one: Document, other: Document) -> bool:
    return one.namespace == other.namespace or not (one.namespace and other.namespace)


def _members(value: object, *keys: str) -> list[object]:
    found = dig(value, *keys)
    return found if isinstance(found, list) else []


def _mounted(first: File, files: Sequence[File], everything: Sequence[Document]) -> dict[str, File]:
    """Returns the files, by path, of a container that has `first` among them."""
    for workload in everything if first.document else ():
        if workload.kind in ("Deployment", "DaemonSet") and _are_neighbours(workload, first.document or workload):
            pod = workload.get("spec", "template", "spec")
            for container in _members(pod, "containers"):
                mounts = _members(container, "volumeMounts")
                found = dict(each for mount in mounts for each in _in_mount(pod, mount, files))
                if first in found.values():
                    return found
    return {}


def _in_mount(pod: object, mount: object, files: Sequence[File]) -> Iterator[tuple[str, File]]:
    folder, part = str(dig(mount, "mountPath")), dig(mount, "subPath")
    for volume in (each for each in _members(pod, "volumes") if dig(each, "name") == dig(mount, "name")):
        for source in (dig(each, "configMap") for each in (volume, *_members(volume, "projected", "sources"))):
            items = {str(dig(item, "key")): str(dig(item, "path")) for item in _members(source, "items")}
            for file in (each for each in files if source and each.document):
                name = items.get(file.name) if items else file.name
                if name and file.document and file.document.name == dig(source, "name") and part in (None, name):
                    yield posixpath.normpath(folder if part else f"{folder}/{name}"), file
