"""The node's programs that conda-forge lacks: the host's own, or else Debian's packages unpacked into the tools."""

import os
import shlex
import shutil
from pathlib import Path

from gatehouse.errors import CommandError
from gatehouse.tools.layout import Tools
from gatehouse.tools.process import run

PROGRAMS = {
    "containerd": ("containerd", "containerd-shim-runc-v2", "ctr"),
    "iptables": ("iptables", "iptables-save", "iptables-restore"),
    "busybox-static": ("busybox",),  # the test image, and `ip` for the node
}
IPTABLES_LIBRARIES = ("libxtables12", "libnftnl11", "libmnl0", "libnetfilter-conntrack3", "libnfnetlink0")

# The host's hooks would refresh or delete the host's own caches.
APT_CONFIG = """\
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
#clear Acquire::IndexTargets::deb::DEP-11;
Acquire::Languages "none";
Dir::State::Lists "{folder}/lists";
Dir::Cache "{folder}";
Dir::Cache::pkgcache "pkgcache.bin";
"""


def install(tools: Tools) -> None:
    """Fill `tools.node_system` with one entry for each of PROGRAMS."""
    target, unpacked = tools.node_system, tools.node_system.with_name("debian")
    for folder in (target, unpacked):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
    host_path = f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin"
    missing = [package for package, names in PROGRAMS.items() if not _link(names, host_path, target)]
    if not missing:
        return
    unpack([*missing, *(IPTABLES_LIBRARIES if "iptables" in missing else ())], tools.cache / "apt", unpacked)
    for package in missing:
        if package == "iptables":
            _wrap_iptables(unpacked, target)
        elif not _link(PROGRAMS[package], f"{unpacked}/usr/bin:{unpacked}/bin", target):
            raise CommandError(f"the package {package} lacks one of {', '.join(PROGRAMS[package])}")


def _link(names: tuple[str, ...], path: str, target: Path) -> bool:
    """Link all of `names` from `path`, or none: one package's programs must be of one version."""
    found = {name: location for name in names if (location := shutil.which(name, path=path))}
    if len(found) < len(names):
        return False
    for name, location in found.items():
        (target / name).symlink_to(Path(location).absolute())
    return True


def unpack(packages: list[str], cache: Path, into: Path) -> None:
    if not shutil.which("apt-get"):
        wanted = ", ".join(package for package in packages if package in PROGRAMS)
        raise CommandError(f"this system has no apt-get to fetch {wanted}; install them with its package manager")
    downloads = cache / "downloads"
    shutil.rmtree(downloads, ignore_errors=True)
    for folder in (downloads, cache / "lists/partial"):
        folder.mkdir(parents=True, exist_ok=True)
    config = cache / "apt.conf"
    config.write_text(APT_CONFIG.format(folder=cache))
    # One broken third-party source fails the update, so only the download decides.
    update_failure = ""
    try:
        run(["apt-get", "-c", config, "update"], cwd=cache)
    except CommandError as error:
        update_failure = f"\nbefore that, {error}"
    try:
        run(["apt-get", "-c", config, "download", *packages], cwd=downloads)
    except CommandError as error:
        raise CommandError(f"{error}{update_failure}") from error
    for archive in sorted(downloads.glob("*.deb")):
        run(["dpkg-deb", "--extract", archive, into], cwd=cache)


def _wrap_iptables(unpacked: Path, target: Path) -> None:
    extensions = next(unpacked.glob("usr/lib/*/xtables"), None)
    if extensions is None:
        raise CommandError("the package iptables has no xtables folder; install iptables system-wide")
    for name in PROGRAMS["iptables"]:
        wrapper = target / name
        wrapper.write_text(
            "#!/bin/sh\n"
            f"export LD_LIBRARY_PATH={shlex.quote(str(extensions.parent))}\n"
            f"export XTABLES_LIBDIR={shlex.quote(str(extensions))}\n"
            f'exec {shlex.quote(str(unpacked / "usr/sbin/xtables-nft-multi"))} {name} "$@"\n'
        )
        wrapper.chmod(0o755)
