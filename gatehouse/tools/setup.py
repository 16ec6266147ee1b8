"""`gatehouse setup`: what is installed, in which order."""

import json
import os
import shutil
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from gatehouse.errors import CommandError
from gatehouse.tools import conda, npm, pins, system
from gatehouse.tools.layout import Tools
from gatehouse.tools.pins import Cli
from gatehouse.tools.steps import Step, is_installed, run_steps

# Other providers still come from their registry, so that a project can add its own.
TERRAFORMRC = """\
disable_checkpoint = true

provider_installation {{
  filesystem_mirror {{
    path    = {mirror}
    include = ["hashicorp/helm", "hashicorp/kubernetes"]
  }}
  direct {{
    exclude = ["hashicorp/helm", "hashicorp/kubernetes"]
  }}
}}
"""


def set_up(tools: Tools, say: Callable[[str], None], clis: Sequence[Cli] = (Cli.cdktf,)) -> None:
    """Install whatever `tools` lacks."""
    if os.pathsep in str(tools.root):
        raise CommandError(f"{tools.root} has a '{os.pathsep}', so it cannot be on PATH; move the project")
    try:
        run_steps(tools.root, _steps(tools, clis), say)
    except OSError as error:
        raise CommandError(f"cannot write to {tools.root}: {error}; run this as the folder's owner") from error


def has_control_plane(tools: Tools) -> bool:
    return is_installed(tools.root, "programs")


def has_node(tools: Tools) -> bool:
    return is_installed(tools.root, "node-programs") and is_installed(tools.root, "node-system")


def _steps(tools: Tools, clis: Sequence[Cli]) -> list[Step]:
    terraformrc = TERRAFORMRC.format(mirror=json.dumps(str(tools.provider_mirror), ensure_ascii=False))
    links = {
        name: tools.conda / "bin" / name
        for name in ("node", "terraform", "kubectl", "helm", "kustomize", "tofu", "actionlint")
    }
    files = {tools.terraformrc: terraformrc, tools.root / "activate": tools.activate_script()}
    steps = [
        Step(
            name="programs",
            title="Node, Terraform, its providers, Helm and Kubernetes",
            pins=repr(pins.CONDA_PACKAGES),
            product=tools.conda,
            install=lambda: _install_prefix(pins.CONDA_PACKAGES, tools.conda, tools),
        ),
        *(
            Step(
                name=f"{cli}-cli",
                title=f"the {cli} command",
                pins="".join(manifest.read_text(encoding="utf-8") for manifest in npm.manifests(cli)),
                product=tools.bin / cli,
                install=partial(npm.install, tools, cli),
            )
            for cli in clis
        ),
        Step(
            name="activate",
            title="the activate script",
            pins=repr((links, files, pins.CONDA_PACKAGES)),
            product=tools.root / "activate",
            install=lambda: _write_entry_points(tools, links, files),
        ),
    ]
    if sys.platform == "linux":
        steps += [
            Step(
                name="node-programs",
                title="runc, the CNI plugins, CoreDNS, Traefik and Python for pods",
                pins=repr(pins.NODE_CONDA_PACKAGES),
                product=tools.node_conda,
                install=lambda: _install_prefix(pins.NODE_CONDA_PACKAGES, tools.node_conda, tools),
                optional=True,
            ),
            Step(
                name="node-system",
                title="containerd, iptables and busybox",
                pins=repr((system.PROGRAMS, system.IPTABLES_LIBRARIES)),
                product=tools.node_system / "containerd",
                install=lambda: system.install(tools),
                optional=True,
            ),
        ]
    return steps


def _install_prefix(packages: Mapping[str, str], prefix: Path, tools: Tools) -> None:
    # A half-linked prefix cannot be trusted, and linking a new one from the cache takes seconds.
    shutil.rmtree(prefix, ignore_errors=True)
    conda.install(packages, prefix, tools.cache / "conda")


def _write_entry_points(tools: Tools, links: Mapping[str, Path], files: Mapping[Path, str]) -> None:
    tools.bin.mkdir(exist_ok=True)
    for name, target in links.items():
        (tools.bin / name).unlink(missing_ok=True)
        (tools.bin / name).symlink_to(target)
    # OpenTofu looks for providers under its own registry's name, and follows no link to a folder.
    shutil.rmtree(for_tofu := tools.provider_mirror / "registry.opentofu.org", ignore_errors=True)
    shutil.copytree(tools.provider_mirror / "registry.terraform.io", for_tofu, copy_function=os.link)
    for path, text in files.items():
        path.write_text(text, encoding="utf-8")
