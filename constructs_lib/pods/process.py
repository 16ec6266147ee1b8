"""What a container is given: its words, its environment and its volumes."""

import re
from collections.abc import Iterable, Mapping, Sequence

from constructs_lib.checks.errors import shown
from constructs_lib.checks.tokens import is_token
from constructs_lib.kube.refs import SecretRef
from constructs_lib.pods.deployment import Object
from constructs_lib.resources.config_map import ConfigMapGenerator
from constructs_lib.resources.volume import Volume
from constructs_lib.synth.component import Arguments


def process_fields(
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
            f"{generator.node.path} is in another namespace or stack; declare it beside this one, "
            "so that an old ConfigMap stays until the pods have rolled"
        )


def check_env_from(arguments: Arguments, env_from: Sequence[ConfigMapGenerator]) -> None:
    for generator in env_from:
        if not isinstance(generator, ConfigMapGenerator):
            arguments.add(f"env_from has a {type(generator).__name__}; list ConfigMapGenerators")
            continue
        _check_generator(arguments, generator)
        if generator.binary_keys:
            arguments.add(
                f"{generator.node.path} cannot give {', '.join(generator.binary_keys)} as a variable; "
                "make it UTF-8 in the form NFC with no byte order mark, or mount it with volumes="
            )


def check_volumes(arguments: Arguments, volumes: Mapping[str, Volume | ConfigMapGenerator], replicas: int) -> bool:
    """Returns whether one of them admits only one pod at a time."""
    exclusive = False
    for path, volume in volumes.items():
        if not isinstance(volume, Volume | ConfigMapGenerator) or not (is_token(path) or str(path).startswith("/")):
            arguments.add(f"volumes[{shown(path)}] is not a mount; write volumes={{'/data': Volume(...)}}")
        elif isinstance(volume, ConfigMapGenerator):
            _check_generator(arguments, volume)
        elif (volume.cluster.identity, volume.namespace) != (arguments.site.cluster.identity, arguments.namespace):
            arguments.add(f"{volume.node.path} is in another namespace or cluster; a pod mounts only claims beside it")
        elif volume.access_mode.startswith("ReadWriteOnce"):
            exclusive = True
            if isinstance(replicas, int) and replicas > 1:
                arguments.add(
                    f"replicas is {replicas}, but {volume.node.path} is {volume.access_mode}; "
                    "use one replica, or a ReadWriteMany volume"
                )
    return exclusive


def config_versions(used: Iterable[object]) -> str:
    """Changes with the content of each generator among them whose name does not."""
    generators = (each for each in used if isinstance(each, ConfigMapGenerator) and not each.hash_suffix)
    return " ".join(sorted({f"{each.name}={each.fingerprint}" for each in generators}))
