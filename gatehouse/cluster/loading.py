"""`gatehouse cluster load`. Each image is also kept as an archive, because the node's own store is in memory."""

import json
import shutil
import tarfile
import tempfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO, cast

from constructs_lib.checks.arguments import short_hash
from constructs_lib.checks.errors import ConfigError
from constructs_lib.kube.image import Image
from gatehouse.cluster import images
from gatehouse.cluster.state import State
from gatehouse.cluster.store import Store, network_settings, stored_name
from gatehouse.errors import CommandError

_ARCHIVE_SUFFIXES = (".tar", ".tgz", ".gz", ".xz", ".bz2", ".oci")
_NAME_ANNOTATIONS = ("io.containerd.image.name", "org.opencontainers.image.ref.name")
_NOT_AN_ARCHIVE = (tarfile.TarError, EOFError, zlib.error, ValueError, LookupError, TypeError, AttributeError)


def load(state: State, store: Store, source: str, name: str | None) -> list[str]:
    """Loads an archive or a program if `source` is a file, and else pulls it. Returns the names of the images."""
    path = Path(source)
    state.loaded.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=state.folder) as scratch:
        draft = Path(scratch, "image.tar")
        try:
            given = stored_name(Image.parse(name)) if name else None
            names = _writer(path, source)(store, source, given, draft)
            store.add_archive(draft, given)
        except (CommandError, ConfigError, OSError) as error:
            raise CommandError(f"cannot load {source}: {error}") from error
        kept = state.loaded / f"{short_hash(' '.join(names))}.tar"
        kept.with_suffix(".name").write_text(given or "")
        draft.replace(kept)
    return names


def restore(state: State, store: Store) -> None:
    """Loads again what was loaded before the cluster last stopped, in the same order."""
    for archive in sorted(state.loaded.glob("*.tar"), key=lambda path: path.stat().st_mtime):
        store.add_archive(archive, archive.with_suffix(".name").read_text() or None)


def _writer(path: Path, source: str) -> Callable[[Store, str, str | None, Path], list[str]]:
    if path.is_file():
        return _from_program if images.is_program(path) else _from_archive
    if source.startswith((".", "/", "~")) or path.suffix in _ARCHIVE_SUFFIXES:
        raise CommandError("it is not a file; name an archive, a program, or an image in a registry")
    return _from_registry


def _from_program(_: Store, source: str, name: str | None, draft: Path) -> list[str]:
    if name is None:
        raise CommandError(f"a program needs the name of the image that it becomes; add --name {Path(source).name}:dev")
    images.write_archive([images.program_image(name, Path(source).absolute())], draft)
    return [name]


def _from_registry(store: Store, source: str, name: str | None, draft: Path) -> list[str]:
    image = Image.parse(source)
    store.pull(image, network_settings())
    store.export(stored_name(image), draft)
    return [name or stored_name(image)]


def _from_archive(_: Store, source: str, name: str | None, draft: Path) -> list[str]:
    try:
        with tarfile.open(source) as archive, draft.open("wb") as copy:
            names = [name] if name else _names_in(archive)
            assert archive.fileobj is not None
            archive.fileobj.seek(0)
            # This leaves out its compression, which containerd does not take.
            shutil.copyfileobj(cast(BinaryIO, archive.fileobj), copy)
    except _NOT_AN_ARCHIVE:
        raise CommandError("it is neither a Linux program nor a whole archive from `docker save` or in OCI") from None
    if not names:
        raise CommandError("its image has no name; give it one with --name")
    return names


def _names_in(archive: tarfile.TarFile) -> list[str]:
    files = {Path(member.name).as_posix(): member for member in archive if member.isfile()}

    def read(file: str) -> Any:
        return json.loads(archive.extractfile(files[file]).read())  # type: ignore[union-attr]

    if "oci-layout" not in files:
        tags = (tag for each in read("manifest.json") for tag in each.get("RepoTags") or ())
        return [stored_name(Image.parse(tag)) for tag in tags]
    annotated = (each.get("annotations", {}) for each in read("index.json")["manifests"])
    found = (next((each[key] for key in _NAME_ANNOTATIONS if key in each), "") for each in annotated)
    return [name for name in found if "/" in name and name == stored_name(Image.parse(name))]  # and not a bare tag
