"""Where the tools are, and the environment in which they are used."""

import os
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path

from gatehouse.errors import CommandError

# Both providers read KUBE_*, and Helm reads HELM_KUBE*. Any of them could aim a deploy at another cluster.
REDIRECTING_PREFIXES = ("KUBE_", "HELM_KUBE")


def project_root() -> Path | None:
    """The nearest folder at or above the working one that has a cdktf.json."""
    here = Path.cwd()
    return next((folder for folder in (here, *here.parents) if (folder / "cdktf.json").is_file()), None)


@dataclass(frozen=True)
class Tools:
    """A tools folder, which need not exist yet."""

    root: Path

    @classmethod
    def find(cls) -> "Tools":
        """$GATEHOUSE_TOOLS, or else `.tools` beside the nearest cdktf.json at or above the working folder."""
        if named := os.environ.get("GATEHOUSE_TOOLS"):
            return cls(Path(named).resolve())
        if root := project_root():
            return cls(root / ".tools")
        raise CommandError(f"no cdktf.json in {Path.cwd()} or above it; run this in a project, or set GATEHOUSE_TOOLS")

    @property
    def bin(self) -> Path:
        """Links to the programs that a user runs. The conda prefix stays off PATH, where it would hide openssl."""
        return self.root / "bin"

    @property
    def cache(self) -> Path:
        return self.root / "cache"

    @property
    def conda(self) -> Path:
        return self.root / "conda"

    @property
    def provider_mirror(self) -> Path:
        return self.conda / "plugins"

    @property
    def terraformrc(self) -> Path:
        return self.root / "terraformrc"

    @property
    def node_conda(self) -> Path:
        """The conda prefix of the programs that only the cluster's node needs."""
        return self.root / "node/conda"

    @property
    def node_system(self) -> Path:
        """The node's programs that come from the Linux distribution."""
        return self.root / "node/bin"

    @property
    def cluster(self) -> Path:
        """The embedded cluster's folder when $GATEHOUSE_CLUSTER names no other."""
        return self.root / "cluster"

    def environment(self) -> dict[str, str]:
        """Returns the current environment as `. .tools/activate` would leave it."""
        kept = {name: value for name, value in os.environ.items() if not name.startswith(REDIRECTING_PREFIXES)}
        path, inherited = self._path(), kept.get("PATH", os.defpath)
        return {
            **kept,
            **self._variables(),
            "PATH": inherited if inherited.startswith(f"{path}:") else f"{path}:{inherited}",
            "KUBECONFIG": f"{kept.get('GATEHOUSE_CLUSTER') or self.cluster}/kubeconfig",
        }

    def activate_script(self) -> str:
        """Returns a POSIX shell script that sets the same variables as `environment()`."""
        path = shlex.quote(self._path())
        names = "; ".join(rf"s/^\({prefix}[A-Za-z0-9_]*\)=.*/\1/p" for prefix in REDIRECTING_PREFIXES)
        lines = [
            "# Written by `gatehouse setup`. Use it as: . .tools/activate",
            f"unset _gatehouse $(env | sed -n '{names}')",
            *(f"export {name}={shlex.quote(value)}" for name, value in self._variables().items()),
            f'case "$PATH" in {path}:*) ;; *) export PATH={path}:"$PATH" ;; esac',
            f"_gatehouse={shlex.quote(str(self.cluster))}",
            'export KUBECONFIG="${GATEHOUSE_CLUSTER:-$_gatehouse}/kubeconfig"',
            "unset _gatehouse",
            "hash -r 2>/dev/null || true",
        ]
        return "\n".join(lines) + "\n"

    def _path(self) -> str:
        venv = self.root / "venv/bin"
        return f"{self.bin}:{venv if venv.is_dir() else Path(sys.executable).parent}"

    def _variables(self) -> dict[str, str]:
        return {
            "GATEHOUSE_TOOLS": str(self.root),
            "TF_CLI_CONFIG_FILE": str(self.terraformrc),
            # After `init`, both CLIs run `terraform providers lock -platform=linux_amd64`, which takes every provider
            # from one place. The mirror has neither other providers nor other platforms, and the registry's checksums
            # are not the mirror's. With this, that command only prints the version, and init's lock file stays.
            "TF_CLI_ARGS_providers_lock": "-version",
            # A cache of providers would hold links into this folder, and break other projects when this one is
            # deleted. Unless told not to, cdktf makes one in the user's home.
            "CDKTF_DISABLE_PLUGIN_CACHE_ENV": "true",
            "TF_PLUGIN_CACHE_DIR": "",
            "CHECKPOINT_DISABLE": "1",
            "DISABLE_VERSION_CHECK": "1",
            "CDKTF_HOME": str(self.root / "home/cdktf"),
            "HELM_CONFIG_HOME": str(self.root / "home/helm/config"),
            "HELM_DATA_HOME": str(self.root / "home/helm/data"),
            "HELM_CACHE_HOME": str(self.cache / "helm"),
            "KUBECACHEDIR": str(self.cache / "kubectl"),
            "JSII_RUNTIME_PACKAGE_CACHE_ROOT": str(self.cache / "jsii"),
            # The Node version is pinned, so a user can do nothing about these.
            "JSII_SILENCE_WARNING_DEPRECATED_NODE_VERSION": "1",
            "JSII_SILENCE_WARNING_UNTESTED_NODE_VERSION": "1",
        }
