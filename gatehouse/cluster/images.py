"""Container images made from local programs, which need no registry."""

import hashlib
import io
import json
import platform
import re
import struct
import subprocess
import tarfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gatehouse.cluster.constants import BUSYBOX_IMAGE, COREDNS_IMAGE, PYTHON_IMAGE, SANDBOX_IMAGE, TRAEFIK_IMAGE
from gatehouse.errors import CommandError
from gatehouse.tools import Tools

ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
BUSYBOX = "/bin/busybox"
PROGRAM_FOLDER = "/usr/local/bin"
NONROOT_USER = 65532  # as in distroless images
# What `setcap cap_net_bind_service=+ep` stores: struct vfs_cap_data, revision 2, effective, with capability 10.
BIND_CAPABILITY = {"SCHILY.xattr.security.capability": struct.pack("<5I", 0x02000001, 1 << 10, 0, 0, 0).decode()}
_NOT_FOR_PODS = re.compile(r"/(site-packages|config-|ensurepip|idlelib|_?tkinter|turtle|pydoc_data|_?test)|\.opt-")
_UNCHECKED_BYTECODE = struct.pack("<I", 1)  # the flags of a .pyc file that Python uses without a look at its source


@dataclass(frozen=True)
class LocalImage:
    tag: str
    program: Path
    path: str  # of the program in the image
    entrypoint: tuple[str, ...] = ()
    command: tuple[str, ...] = ()
    binds_low_ports: bool = False  # then, like the official CoreDNS image, it starts only with NET_BIND_SERVICE
    files: Mapping[str, Path] = field(default_factory=dict)  # more of them, by path in the image
    user: str = ""


def catalog(tools: Tools) -> list[LocalImage]:
    """Every image of the node. An entry is all that a new one needs: its shared libraries are found and added."""
    busybox = tools.node_system / "busybox"
    return [
        program_image(COREDNS_IMAGE, tools.node_conda / "bin/coredns"),
        program_image(TRAEFIK_IMAGE, tools.node_conda / "bin/traefik"),
        python_image(tools),
        program_image(BUSYBOX_IMAGE, busybox),
        LocalImage(SANDBOX_IMAGE, busybox, BUSYBOX, entrypoint=("/bin/sleep", "2147483647")),
    ]


def is_program(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def program_image(tag: str, program: Path) -> LocalImage:
    """An image that runs `program`. One that Gatehouse deploys is laid out as its official image is."""
    if not is_program(program):
        raise CommandError(f"{program} is not a Linux program; a script needs an image with its interpreter")
    name, path = program.name, f"{PROGRAM_FOLDER}/{program.name}"
    match name:
        case "coredns" | "traefik":
            return LocalImage(tag, program, f"/{name}", entrypoint=(f"/{name}",), binds_low_ports=name == "coredns")
        case "busybox":
            return LocalImage(tag, program, BUSYBOX, command=("sh",))
        case "tailscale":
            others = {
                f"{PROGRAM_FOLDER}/{other}": program.with_name(other) for other in ("tailscaled", "containerboot")
            }
            if missing := [other.name for other in others.values() if not other.is_file()]:
                raise CommandError(f"the image of tailscale also needs {' and '.join(missing)}, in {program.parent}")
            return LocalImage(tag, program, path, command=(f"{PROGRAM_FOLDER}/containerboot",), files=others)
    # A chart that sets runAsNonRoot leaves the id to the image.
    return LocalImage(tag, program, path, entrypoint=(path,), user="" if name == "headscale" else str(NONROOT_USER))


def python_image(tools: Tools) -> LocalImage:
    """Python and its standard library, where the official image has them. With bytecode, a pod starts sooner."""
    program = tools.node_conda / "bin/python3"
    found = (tools.node_conda / "lib" / program.resolve().name).rglob("*")
    places = {f"/usr/local/{path.relative_to(tools.node_conda)}": path for path in sorted(found) if path.is_file()}
    files = {place: path for place, path in places.items() if not _NOT_FOR_PODS.search(place)}
    return LocalImage(PYTHON_IMAGE, program, "/usr/local/bin/python3", command=("python3",), files=files)


def write_archive(images: Sequence[LocalImage], path: Path) -> None:
    """Write one archive in the format of `docker save`."""
    manifest = []
    with tarfile.open(path, "w") as archive:
        for number, image in enumerate(images):
            layer = _layer(image)
            config = {
                "architecture": ARCHITECTURES.get(platform.machine(), platform.machine()),
                "os": "linux",
                "config": {
                    "Entrypoint": image.entrypoint,
                    "Cmd": image.command,
                    "Env": [f"PATH={PROGRAM_FOLDER}:/bin"],
                    "User": image.user,
                },
                "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
            }
            _add_file(archive, f"{number}.tar", layer)
            _add_file(archive, f"{number}.json", json.dumps(config).encode())
            manifest.append({"Config": f"{number}.json", "RepoTags": [image.tag], "Layers": [f"{number}.tar"]})
        _add_file(archive, "manifest.json", json.dumps(manifest).encode())


def _layer(image: LocalImage) -> bytes:
    modules = [path for path in image.files.values() if path.suffix == ".so"]
    files = {image.path: image.program, **image.files, **_libraries(image.program, *modules)}
    folders = {str(parent) for name in files for parent in Path(name).parents} - {"/"}
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as layer:
        for folder in sorted({*folders, "/etc", "/tmp"}):
            layer.addfile(_entry(folder, tarfile.DIRTYPE, 0o1777 if folder == "/tmp" else 0o755))
        for name, source in files.items():
            capable = image.binds_low_ports and name == image.path
            _add_file(layer, name, _content(source), BIND_CAPABILITY if capable else None)
        if image.path == BUSYBOX:
            applets = subprocess.run([image.program, "--list"], capture_output=True, text=True, check=True).stdout
            for applet in sorted(set(applets.split()) - {"busybox"}):
                link = _entry(f"/bin/{applet}", tarfile.SYMTYPE, 0o777)
                link.linkname = "busybox"
                layer.addfile(link)
    return buffer.getvalue()


def _content(source: Path) -> bytes:
    """An image's files have no dates, so Python would take any bytecode that names one for stale."""
    content = source.read_bytes()
    return content[:4] + _UNCHECKED_BYTECODE + content[8:] if source.suffix == ".pyc" else content


def _libraries(program: Path, *modules: Path) -> dict[str, Path]:
    """Returns the program's loader and shared libraries, by their paths in the image."""
    listing = subprocess.run(["ldd", program, *modules], capture_output=True, text=True).stdout  # fails if static
    if "statically linked" in listing and not modules:  # it needs no library, but still names the loader
        return _libraries(Path("/bin/sh"))
    libraries = {}
    for name, source in re.findall(r"^\s*(?:(\S+) => )?(/.*) \(0x", listing, re.MULTILINE):
        is_loader = not name or "/" in name
        for place in [name or source] if is_loader else [f"/lib/{name}", f"/lib64/{name}"]:
            libraries[place] = Path(source)
    return libraries


def _add_file(archive: tarfile.TarFile, name: str, content: bytes, headers: dict[str, str] | None = None) -> None:
    entry = _entry(name, tarfile.REGTYPE, 0o755)
    entry.pax_headers = headers or {}
    entry.size = len(content)
    archive.addfile(entry, io.BytesIO(content))


def _entry(name: str, kind: bytes, mode: int) -> tarfile.TarInfo:
    entry = tarfile.TarInfo(name.lstrip("/"))
    entry.type, entry.mode = kind, mode
    return entry
