"""Finds what would keep a pod from running, or undo a part of ours, when a `pod_spec` is merged into it."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from constructs_lib.checks.arguments import LABEL, MAX_LABEL_LENGTH, MAX_PORT
from constructs_lib.checks.errors import nearest, shown
from constructs_lib.checks.tokens import is_token
from constructs_lib.pods.patching import PROBES, added_capabilities, port_key

Fields = Mapping[str, Any]

_PORT_NAME = re.compile(rf"(?=.{{1,15}}\Z)(?=.*[a-z])(?!.*--){LABEL}")  # IsValidPortName in Kubernetes
# From capabilities(7). A container runtime silently skips a name that it does not know.
_CAPABILITIES = frozenset(
    "ALL AUDIT_CONTROL AUDIT_READ AUDIT_WRITE BLOCK_SUSPEND BPF CHECKPOINT_RESTORE CHOWN DAC_OVERRIDE DAC_READ_SEARCH "
    "FOWNER FSETID IPC_LOCK IPC_OWNER KILL LEASE LINUX_IMMUTABLE MAC_ADMIN MAC_OVERRIDE MKNOD NET_ADMIN "
    "NET_BIND_SERVICE NET_BROADCAST NET_RAW PERFMON SETFCAP SETGID SETPCAP SETUID SYSLOG SYS_ADMIN SYS_BOOT SYS_CHROOT "
    "SYS_MODULE SYS_NICE SYS_PACCT SYS_PTRACE SYS_RAWIO SYS_RESOURCE SYS_TIME SYS_TTY_CONFIG WAKE_ALARM".split()
)
_SOURCE_NAMES = {"configMap": "name", "persistentVolumeClaim": "claimName", "secret": "secretName"}
_ADJUSTABLE = frozenset({"defaultMode", "medium", "sizeLimit"})  # what pod_spec may set on a volume of ours


def conflicts(ours: Fields, pod_spec: Fields) -> Iterator[str]:
    """Yields the entries of `pod_spec` that cannot be merged into our pod."""
    own = {each["name"]: each for each in ours["containers"]}
    volumes = {each["name"]: each for each in ours.get("volumes", ())}
    main = next(iter(own))
    if "hostAliases" in ours and is_token(pod_spec.get("hostAliases")):
        yield "pod_spec.hostAliases is a CDKTF token, which would replace Gatehouse's; write the list out"
    for index, given in enumerate(pod_spec.get("containers") or ()):
        place, name = f"pod_spec.containers[{index}]", given.get("name") or main
        if name in own:
            yield from (f"{place} {text}" for text in _container_conflicts(own[name], given, volumes))
        elif not given.get("image"):
            yield (
                f"{place} adds the sidecar {shown(name)} with no image; give it one, "
                f"or leave out its name to change the main container, {main}"
            )
    for index, given in enumerate(pod_spec.get("volumes") or ()):
        if (volume := volumes.get(given["name"])) is not None:
            sources = {key: value for key, value in given.items() if key != "name"}
            if any(key not in volume or value is None or value.keys() - _ADJUSTABLE for key, value in sources.items()):
                yield f"pod_spec.volumes[{index}] would replace Gatehouse's volume {given['name']}; use another name"


def _container_conflicts(ours: Fields, given: Fields, volumes: Mapping[str, Fields]) -> Iterator[str]:
    if "image" in given:
        yield f"sets the image of Gatehouse's container {ours['name']}; use image=, or give a sidecar its own name"
    mounted = {mount["mountPath"]: mount["name"] for mount in ours.get("volumeMounts", ())}
    for mount in given.get("volumeMounts") or ():
        hidden = mounted.get(str(mount["mountPath"]).rstrip("/"), mount["name"])
        if hidden != mount["name"] and "emptyDir" not in volumes[hidden]:
            yield f"mounts {mount['name']} at {mount['mountPath']}, where the volume {hidden} is; use another path"
    names = {port_key(port): port.get("name") for port in ours.get("ports", ())}
    for port in given.get("ports") or ():
        if (name := names.get(port_key(port))) and port.get("name", name) != name:
            yield f"renames the port {name}, by which the Service and probes find it; leave out the port's name"


def faults(pod: Fields, listens: Sequence[int]) -> Iterator[str]:
    """Yields what is wrong with a merged pod. `listens` has the main container's TCP ports that it does not declare."""
    starters = _written(pod.get("initContainers"))
    containers, volumes = [*pod["containers"], *starters], _written(pod.get("volumes"))
    for noun, members in (("container", containers), ("volume", volumes)):
        for name, number in Counter(str(each.get("name") or "") for each in members).items():
            if number > 1:
                yield f"the pod has {number} {noun}s named {shown(name)}; rename or remove one"
            if not is_token(name) and not (re.fullmatch(LABEL, name) and len(name) <= MAX_LABEL_LENGTH):
                yield f"a {noun} is named {shown(name)}; use up to 63 lower-case letters, digits and '-'"
    for volume in volumes:
        yield from (f"the volume {volume['name']} {text}" for text in _volume_faults(volume))
    if pod.get("hostNetwork") is True:
        for context in _written([pod.get("securityContext")]):
            for name in (str(each.get("name")) for each in _written(context.get("sysctls"))):
                if name.startswith(("net.", "net/")):
                    yield (
                        f"the pod is on its node's network, where it may not set the sysctl {name}; "
                        "remove one of them, and on an IngressController use host_network=True"
                    )
    names = [each["name"] for each in volumes]
    for container in containers:
        found = [*_mount_faults(container, names), *_port_faults(container), *_user_faults(container, pod)]
        found += [] if container.get("image") else ["has no image; give it one"]
        yield from (f"the container {container.get('name')} {text}" for text in found)
    for container in pod["containers"]:
        yield from (f"the container {container['name']} {text}" for text in unknown_capabilities(container))
    # An init container with a restartPolicy keeps running beside the others.
    yield from _port_clashes([*pod["containers"], *(each for each in starters if each.get("restartPolicy"))], listens)


def _written(members: Any) -> list[Fields]:
    """Returns the dicts of a list, without those that only Terraform knows."""
    listed = members if isinstance(members, list | tuple) else ()
    return [each for each in listed if isinstance(each, Mapping) and not is_token(each)]


def _volume_faults(volume: Fields) -> Iterator[str]:
    sources = [key for key, value in volume.items() if key != "name" and value is not None]
    if len(sources) > 1:
        yield f"has {' and '.join(sources)}; keep one"
    for source in sources:
        if (key := _SOURCE_NAMES.get(source)) and not volume[source].get(key):
            yield f"has no {source}.{key}; add it"


def _mount_faults(container: Fields, volumes: Sequence[str]) -> Iterator[str]:
    mounts = _written(container.get("volumeMounts"))
    for name in (mount.get("name") for mount in mounts):
        if name not in volumes and not any(map(is_token, [name, *volumes])):
            meant, listed = nearest(str(name), volumes), f", or use one of {', '.join(volumes)}" * bool(volumes)
            fix = f"did you mean {meant}?" if meant else f"add it to pod_spec's volumes{listed}"
            yield f"mounts {shown(name)}, but the pod has no such volume; {fix}"
    for path, number in Counter(mount.get("mountPath") for mount in mounts).items():
        if number > 1:
            yield f"has {number} mounts at {path}; keep one"


def _port_faults(container: Fields) -> Iterator[str]:
    ports = _written(container.get("ports"))
    for port in ports:
        number, protocol = port_key(port)
        if not is_token(number) and number not in range(1, MAX_PORT + 1):
            yield f"has the port {shown(number)}; use a whole number from 1 to {MAX_PORT}"
        if not is_token(protocol) and protocol not in ("TCP", "UDP", "SCTP"):
            yield f"has the protocol {shown(protocol)}; use TCP, UDP or SCTP"
        if (name := port.get("name")) and not is_token(name) and not _PORT_NAME.fullmatch(name):
            yield f"has a port named {shown(name)}; use up to 15 lower-case letters, digits and '-', with a letter"
    names = [port.get("name") for port in ports]
    for target in dict.fromkeys(_probed(container)):
        if isinstance(target, str) and target not in names and not any(map(is_token, [target, *names])):
            yield f"probes the port {shown(target)}, but has no port of that name; add it, or give the number"


def _probed(container: Fields) -> Iterator[object]:
    for probe in PROBES:
        match container.get(probe):
            case {"httpGet": {"port": port}} | {"tcpSocket": {"port": port}} if not is_token(port):
                yield port


def _user_faults(container: Fields, pod: Fields) -> Iterator[str]:
    settings: dict[str, Any] = {}
    for context in _written([pod.get("securityContext"), container.get("securityContext")]):
        settings |= {key: value for key, value in context.items() if value is not None}
    if settings.get("runAsUser") == 0 and settings.get("runAsNonRoot") is True:
        yield "has runAsUser 0, but the pod may not run as root; set runAsNonRoot to False beside it"
    if settings.get("privileged") is True and settings.get("allowPrivilegeEscalation") is False:
        yield "is privileged, so allowPrivilegeEscalation cannot be False; remove one"


def unknown_capabilities(container: Fields) -> Iterator[str]:
    for name in added_capabilities(container):
        if not is_token(name) and name.upper() not in _CAPABILITIES:
            meant = nearest(name.upper().removeprefix("CAP_"), _CAPABILITIES)
            fix = f"did you mean {meant}?" if meant else "use a name from capabilities(7), without CAP_"
            yield f"adds the capability {shown(name)}, which the container runtime would ignore; {fix}"


def _port_clashes(containers: Sequence[Fields], listens: Sequence[int]) -> Iterator[str]:
    """The containers of a pod share one network, so the second to open a port would crash."""
    users = {(number, "TCP"): containers[0]["name"] for number in listens}
    named: dict[str, str] = {}
    for container in containers:
        name = container.get("name", "")
        for port in _written(container.get("ports")):
            number, protocol = key = port_key(port)
            if users.setdefault(key, name) != name:
                yield f"the containers {users[key]} and {name} both use the port {number}/{protocol}; move {name}'s"
            elif (label := port.get("name")) in named and (named[label] == name or "restartPolicy" not in container):
                yield f"the container {name} has a port named {label}, as {named[label]} has already; rename it"
            if port.get("name"):
                named.setdefault(port["name"], name)
