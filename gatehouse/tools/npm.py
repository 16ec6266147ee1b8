"""Installs the cdktf or the cdktn command from its lock file."""

import hashlib
import shutil
from pathlib import Path

from gatehouse.tools.layout import Tools
from gatehouse.tools.pins import Cli
from gatehouse.tools.process import run


def manifests(cli: Cli) -> list[Path]:
    return [Path(__file__).with_name(f"{cli}_cli") / name for name in ("package.json", "package-lock.json")]


def install(tools: Tools, cli: Cli) -> None:
    """Links the command into `tools.bin`. It is unpacked in the cache, where projects that share that can reuse it."""
    version = hashlib.sha256(b"".join(manifest.read_bytes() for manifest in manifests(cli))).hexdigest()[:12]
    folder, link = tools.cache / f"{cli}-cli-{version}", tools.bin / cli
    if not (folder / "done").exists():
        folder.mkdir(parents=True, exist_ok=True)
        for manifest in manifests(cli):
            shutil.copyfile(manifest, folder / manifest.name)
        environment = tools.environment()
        environment["PATH"] = f"{tools.conda / 'bin'}:{environment['PATH']}"
        options = ["--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier", "--prefer-offline"]
        run([tools.conda / "bin/npm", "ci", *options, f"--cache={tools.cache / 'npm'}"], cwd=folder, env=environment)
        (folder / "done").touch()
    tools.bin.mkdir(exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to(folder / "node_modules/.bin" / cli)
