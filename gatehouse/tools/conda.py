"""Installs conda-forge packages, with no conda."""

import asyncio
import sys
from collections.abc import Mapping
from pathlib import Path

from gatehouse.errors import CommandError


def install(packages: Mapping[str, str], prefix: Path, cache: Path) -> None:
    """Make `prefix` hold `packages`, a map from name to version."""
    try:
        asyncio.run(_install(packages, prefix, cache))
    except Exception as error:  # rattler's errors share no base class
        raise CommandError(f"conda-forge: {str(error).strip()}") from error


async def _install(packages: Mapping[str, str], prefix: Path, cache: Path) -> None:
    import rattler  # only here, so that a set-up with nothing to do stays quick

    records = await rattler.solve(
        ["conda-forge"],
        [f"{name}=={version}" for name, version in packages.items()],
        gateway=rattler.Gateway(cache_dir=cache / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=cache / "packages", show_progress=sys.stderr.isatty())
