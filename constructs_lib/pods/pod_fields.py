"""The keys and types of a PodSpec in Kubernetes 1.34, from core/v1/types.go. Helm silently drops any other key."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from constructs_lib.checks.annotations import type_of
from constructs_lib.checks.errors import nearest, shown
from constructs_lib.checks.tokens import is_token

# Each word is `key:type`, and a bare key is a string. `!` marks a required key, and `[]` a list. A type is one of
# _PLAIN, `texts` for a dict of strings, `amounts` for a dict of quantities, or another entry of this table.
_ACTIONS = "exec:Exec httpGet:HttpGet tcpSocket:TcpSocket"
_SECURITY = (
    "appArmorProfile:Profile runAsGroup:int runAsNonRoot:bool runAsUser:int seLinuxOptions:SeLinux "
    "seccompProfile:Profile windowsOptions:dict"
)
_UNCHECKED_SOURCES = (
    "awsElasticBlockStore azureDisk azureFile cephfs cinder downwardAPI ephemeral fc flexVolume flocker "
    "gcePersistentDisk gitRepo glusterfs iscsi photonPersistentDisk portworxVolume quobyte rbd scaleIO storageos "
    "vsphereVolume"
)
_SCHEDULING = "preferredDuringSchedulingIgnoredDuringExecution:[]dict requiredDuringSchedulingIgnoredDuringExecution"
_TYPES = {
    "PodSpec": "affinity:Affinity automountServiceAccountToken:bool containers:[]Container enableServiceLinks:bool "
    "hostAliases:[]HostAlias hostIPC:bool hostNetwork:bool hostPID:bool hostUsers:bool hostname "
    "imagePullSecrets:[]Name initContainers:[]Container nodeName nodeSelector:texts os:Name preemptionPolicy "
    "priorityClassName readinessGates:[]dict resourceClaims:[]dict runtimeClassName schedulerName "
    "schedulingGates:[]Name securityContext:PodSecurity serviceAccountName setHostnameAsFQDN:bool "
    "shareProcessNamespace:bool subdomain terminationGracePeriodSeconds:int tolerations:[]Toleration "
    "topologySpreadConstraints:[]Spread volumes:[]Volume",
    "Affinity": "nodeAffinity:NodeAffinity podAffinity:PodAffinity podAntiAffinity:PodAffinity",
    "NodeAffinity": f"{_SCHEDULING}:dict",
    "PodAffinity": f"{_SCHEDULING}:[]dict",
    "HostAlias": "hostnames:[]str !ip",
    "Name": "name",
    "Toleration": "effect key operator tolerationSeconds:int value",
    "Spread": "labelSelector:dict matchLabelKeys:[]str maxSkew:int minDomains:int nodeAffinityPolicy nodeTaintsPolicy "
    "topologyKey whenUnsatisfiable",
    "PodSecurity": f"{_SECURITY} fsGroup:int fsGroupChangePolicy seLinuxChangePolicy supplementalGroups:[]int "
    "supplementalGroupsPolicy sysctls:[]Sysctl",
    "Sysctl": "!name value",
    "Profile": "localhostProfile type",
    "SeLinux": "level role type user",
    "Container": "args:[]str command:[]str env:[]Variable envFrom:[]Variables image imagePullPolicy "
    "lifecycle:Lifecycle livenessProbe:Probe name ports:[]Port readinessProbe:Probe resizePolicy:[]dict "
    "resources:Resources restartPolicy restartPolicyRules:[]dict securityContext:Security startupProbe:Probe "
    "stdin:bool stdinOnce:bool terminationMessagePath terminationMessagePolicy tty:bool volumeDevices:[]dict "
    "volumeMounts:[]Mount workingDir",
    "Variable": "!name value valueFrom:ValueFrom",
    "ValueFrom": "configMapKeyRef:KeyRef fieldRef:FieldRef fileKeyRef:dict resourceFieldRef:dict secretKeyRef:KeyRef",
    "KeyRef": "!key !name optional:bool",
    "FieldRef": "apiVersion !fieldPath",
    "Variables": "configMapRef:Ref prefix secretRef:Ref",
    "Ref": "!name optional:bool",
    "Lifecycle": "postStart:Hook preStop:Hook stopSignal",
    "Hook": f"{_ACTIONS} sleep:Sleep",
    "Probe": f"{_ACTIONS} failureThreshold:int grpc:Grpc initialDelaySeconds:int periodSeconds:int "
    "successThreshold:int terminationGracePeriodSeconds:int timeoutSeconds:int",
    "Exec": "command:[]str",
    "HttpGet": "host httpHeaders:[]dict path port:port scheme",
    "TcpSocket": "host port:port",
    "Grpc": "port:int service",
    "Sleep": "seconds:int",
    "Port": "!containerPort:int hostIP hostPort:int name protocol",
    "Resources": "claims:[]dict limits:amounts requests:amounts",
    "Security": f"{_SECURITY} allowPrivilegeEscalation:bool capabilities:Capabilities privileged:bool procMount "
    "readOnlyRootFilesystem:bool",
    "Capabilities": "add:[]str drop:[]str",
    "Mount": "!mountPath mountPropagation !name readOnly:bool recursiveReadOnly subPath subPathExpr",
    "Volume": "!name configMap:ConfigMap csi:Csi emptyDir:EmptyDir hostPath:HostPath image:ImageSource nfs:Nfs "
    "persistentVolumeClaim:Claim projected:Projected secret:Secret "
    + " ".join(f"{source}:dict" for source in _UNCHECKED_SOURCES.split()),
    "ConfigMap": "defaultMode:int items:[]Item name optional:bool",
    "Secret": "defaultMode:int items:[]Item optional:bool secretName",
    "Item": "!key mode:int !path",
    "Csi": "!driver fsType nodePublishSecretRef:Name readOnly:bool volumeAttributes:texts",
    "EmptyDir": "medium sizeLimit:amount",
    "HostPath": "!path type",
    "ImageSource": "pullPolicy !reference",
    "Nfs": "!path readOnly:bool !server",
    "Claim": "claimName readOnly:bool",
    "Projected": "defaultMode:int sources:[]dict",
}
_PLAIN: dict[str, tuple[tuple[type, ...], str]] = {
    "str": ((str,), "a string"),
    "int": ((int,), "a whole number"),
    "bool": ((bool,), "True or False"),
    "port": ((int, str), "a port's number or name"),
    "amount": ((int, float, str), "a quantity such as '64Mi'"),
    "dict": ((Mapping,), "a dict"),
}
_DICTS = {"texts": "str", "amounts": "amount"}


class Mistake(NamedTuple):
    text: str
    is_ignored: bool = False
    """True if Kubernetes would run the pod without what is wrong."""


def fields_of(kind: str) -> dict[str, str]:
    """Returns the type of each key."""
    return {key.removeprefix("!"): held or "str" for key, _, held in (w.partition(":") for w in _TYPES[kind].split())}


def mistakes(value: object, kind: str, path: str, *, is_merged: bool) -> Iterator[Mistake]:
    """Compares `value` with a type. No value is quoted, as it may be a secret.

    Synth must read the dicts of a value that `is_merged` into ours, so a token cannot stand for one of those.
    """
    if _is_token_for(value, kind):
        if is_merged and kind.removeprefix("[]") in _TYPES:
            yield Mistake(f"{path} is a CDKTF token, which synth cannot merge; write it out, with tokens as values")
    elif kind.startswith("[]"):
        if not isinstance(value, list | tuple):
            yield Mistake(f"{path} is {type_of(value)}; pass a list")
            return
        for index, member in enumerate(value):
            yield from mistakes(member, kind[2:], f"{path}[{index}]", is_merged=is_merged)
    elif kind in _PLAIN:
        types, expected = _PLAIN[kind]
        number = int(value) if isinstance(value, float) and value.is_integer() else value
        if not isinstance(number, types) or isinstance(value, bool) != (kind == "bool"):
            yield Mistake(f"{path} is {type_of(value)}; use {expected}")
    elif not isinstance(value, Mapping):
        yield Mistake(f"{path} is {type_of(value)}; pass a dict")
    else:
        yield from _in_dict(value, kind, path, is_merged=is_merged)


def _is_token_for(value: object, kind: str) -> bool:
    """True for a token that can stand for a whole value of this type. One for text or a number is checked as that."""
    if isinstance(value, str | float) or not is_token(value):
        return False
    if isinstance(value, list | tuple):
        return kind.startswith("[]")
    return not isinstance(value, Mapping) or kind == "dict" or kind in _DICTS or kind in _TYPES


def _in_dict(value: Mapping[str, object], kind: str, path: str, *, is_merged: bool) -> Iterator[Mistake]:
    known = dict.fromkeys(value, _DICTS[kind]) if kind in _DICTS else fields_of(kind)
    misspelt = set()
    for key, member in value.items():
        if key not in known:
            misspelt.add(meant := nearest(str(key), known))
            fix = f"did you mean {meant}?" if meant else f"it takes {', '.join(sorted(known))}"
            yield Mistake(f"{path} has the key {shown(key)}, which Kubernetes would ignore; {fix}", is_ignored=True)
        elif member is not None:
            yield from mistakes(member, known[key], f"{path}.{key}", is_merged=is_merged)
    for key in (word[1:].partition(":")[0] for word in _TYPES.get(kind, "").split() if word.startswith("!")):
        if value.get(key) is None and key not in misspelt:
            yield Mistake(f"{path} has no {key}; add it")
