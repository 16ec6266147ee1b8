"""The command, environment and volumes of a container."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from constructs_lib.checks.annotations import type_of
from constructs_lib.checks.errors import shown
from constructs_lib.checks.tokens import is_token
from constructs_lib.contract import Restart
from constructs_lib.kube.refs import SecretRef
from constructs_lib.pods.deployment import Object
from constructs_lib.resources.config_map import ConfigMapGenerator
from constructs_lib.resources.secret import order_after_secrets
from constructs_lib.resources.volume import Volume
from constructs_lib.synth.arguments import Arguments
from constructs_lib.synth.release import Release


@dataclass(frozen=True)
class Process:
    """The checked command, environment and volumes of a component's main container."""

    fields: Object
    """The container's `command`, `args`, `env` and `envFrom`, where they are not empty."""
    env: Mapping[str, str | SecretRef]
    volumes: Mapping[str, Volume | ConfigMapGenerator]
    env_from: Sequence[ConfigMapGenerator]

    @classmethod
    def checked(
        cls,
        arguments: Arguments,
        env: Mapping[str, str | SecretRef] | None,
        volumes: Mapping[str, Volume | ConfigMapGenerator] | None,
        env_from: Sequence[ConfigMapGenerator] = (),
        command: Sequence[str] = (),
        args: Sequence[str] = (),
    ) -> Self:
        """It also makes the component wait for the volumes and generators."""
        env, volumes = arguments.keyed("env", env), arguments.keyed("volumes", volumes)
        fields = _container_fields(arguments, command, args, env)
        generators = _checked_env_from(arguments, arguments.members("env_from", env_from))
        if generators:
            fields["envFrom"] = [{"configMapRef": {"name": generator.name}} for generator in generators]
        _check_volumes(arguments, volumes)
        arguments.depends_on.extend([*volumes.values(), *generators])
        return cls(fields, env, volumes, generators)

    @property
    def single_node_volumes(self) -> list[Volume]:
        """The claims that only one node can mount at a time."""
        claims = (volume for volume in self.volumes.values() if isinstance(volume, Volume))
        return [claim for claim in claims if claim.access_mode.startswith("ReadWriteOnce")]

    def restart_annotations(self, release: Release) -> dict[str, str]:
        """Pod annotations that change with its Secrets and ConfigMaps, because a process reads those only once."""
        secrets = (value for value in self.env.values() if isinstance(value, SecretRef))
        used = (*self.volumes.values(), *self.env_from)
        # A generator with a hash suffix restarts the pods through its name.
        generators = (each for each in used if isinstance(each, ConfigMapGenerator) and not each.hash_suffix)
        return {
            Restart.SECRETS: order_after_secrets(release, secrets),
            Restart.CONFIG: " ".join(sorted({f"{each.name}={each.fingerprint}" for each in generators})),
        }


def _container_fields(
    arguments: Arguments, command: Sequence[str], args: Sequence[str], env: Mapping[str, str | SecretRef]
) -> Object:
    def literal(place: str, text: object) -> str:
        if not isinstance(text, str) or "\0" in text:
            arguments.add(f"{place} is {shown(text)}; use a string with no NUL in it")
        return re.sub(r"\$(?=[$(])", "$$", str(text))  # the kubelet reads $(NAME) as a variable, and $$ as $

    fields: Object = {"env": []}
    for argument, words in (("command", command), ("args", args)):
        if arguments.listed(argument, words):
            fields[argument] = [literal(f"{argument}[{index}]", word) for index, word in enumerate(words)]
    for key in sorted(env, key=str):
        if not isinstance(key, str) or not re.fullmatch(r"[ -<>-~]+", key):
            arguments.add(f"env has the name {shown(key)}; use printable ASCII with no '='")
        if not isinstance(value := env[key], SecretRef):
            fields["env"].append({"name": key, "value": literal(f"env[{shown(key)}]", value)})
            continue
        if value.namespace not in (None, arguments.namespace):
            arguments.add(f"env[{shown(key)}] is in the namespace {value.namespace}; declare that Secret in this one")
        fields["env"].append({"name": key, "valueFrom": {"secretKeyRef": {"name": value.name, "key": value.key}}})
    return {field: value for field, value in fields.items() if value}


def mounts_and_volumes(volumes: Mapping[str, Volume | ConfigMapGenerator]) -> tuple[list[Object], list[Object]]:
    """The container's mounts, and the pod's volumes."""
    claims = sorted({volume.name for volume in volumes.values() if isinstance(volume, Volume)})
    sources = {f"volume-{i}": {"persistentVolumeClaim": {"claimName": claim}} for i, claim in enumerate(claims)}
    mounts = []
    for path, volume in sorted(volumes.items()):
        if isinstance(volume, Volume):
            name = f"volume-{claims.index(volume.name)}"
        else:
            name = f"config-{len(sources) - len(claims)}"
            sources[name] = {"configMap": {"name": volume.name}}
        mounts.append({"name": name, "mountPath": path})
    return mounts, [{"name": name, **source} for name, source in sources.items()]


def _check_generator(arguments: Arguments, generator: ConfigMapGenerator) -> None:
    if (generator._site, generator.namespace) != (arguments.site, arguments.namespace):
        arguments.add(
            f"{generator.node.path} is in another namespace or stack; declare it in the same stack and namespace, "
            "so that an old ConfigMap stays until the pods have rolled"
        )


def _checked_env_from(arguments: Arguments, env_from: Sequence[ConfigMapGenerator]) -> list[ConfigMapGenerator]:
    for generator in env_from:
        if not isinstance(generator, ConfigMapGenerator):
            arguments.add(f"env_from has {type_of(generator)}; list ConfigMapGenerators")
            continue
        _check_generator(arguments, generator)
        if generator.binary_keys:
            arguments.add(
                f"{generator.node.path} cannot give {', '.join(generator.binary_keys)} as a variable; "
                "make it UTF-8 in the form NFC with no byte order mark, or mount it with volumes="
            )
    return [generator for generator in env_from if isinstance(generator, ConfigMapGenerator)]


def _check_volumes(arguments: Arguments, volumes: Mapping[str, Volume | ConfigMapGenerator]) -> None:
    for path, volume in volumes.items():
        if not isinstance(volume, Volume | ConfigMapGenerator) or not (is_token(path) or str(path).startswith("/")):
            arguments.add(f"volumes[{shown(path)}] is not a mount; write volumes={{'/data': Volume(...)}}")
        elif isinstance(volume, ConfigMapGenerator):
            _check_generator(arguments, volume)
        elif (volume.cluster.identity, volume.namespace) != (arguments.cluster.identity, arguments.namespace):
            arguments.add(f"{volume.node.path} is in another namespace or cluster; declare it in this one")
