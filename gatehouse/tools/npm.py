"""Installs the cdktf command from its lock file."""

import shutil
from pathlib import Path

from gatehouse.tools.layout import Tools
from gatehouse.tools.process import run

MANIFESTS = [Path(__file__).with_name("cdktf_cli") / name for name in ("package.json", "package-lock.json")]


def install(tools: Tools) -> None:
    tools.cdktf_cli.mkdir(parents=True, exist_ok=True)
    for manifest in MANIFESTS:
        shutil.copyfile(manifest, tools.cdktf_cli / manifest.name)
    environment = tools.environment()
    environment["PATH"] = f"{tools.conda / 'bin'}:{environment['PATH']}"
    options = ["--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier", "--prefer-offline"]
    run(
        [tools.conda / "bin/npm", "ci", *options, f"--cache={tools.cache / 'npm'}"],
        cwd=tools.cdktf_cli,
        env=environment,
    )
