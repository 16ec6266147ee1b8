"""The bundled chart, extended to change the `controller` of an IngressClass, which Kubernetes does not let change.

The old pods need the old class until they have drained, and Helm deletes or patches an object before it waits. So a
revision that finds another `controller` in the cluster keeps that in its manifest, and a last hook replaces the class.
A rollback to that revision must first put the old class back, or Helm's patch would be refused.
"""

import shutil
import tempfile
from functools import cache
from pathlib import Path

from constructs_lib.contract import OBJECTS_ASSET
from constructs_lib.routing.traefik import NEXT_CONTROLLER
from constructs_lib.synth.site import OBJECTS_CHART, Site

_PRELUDE = """\
{{- range $key, $text := .Values.objects }}
{{- if hasPrefix "IngressClass/" $key }}
{{- $class := mustFromJson $text }}
{{- $wanted := $class.spec.controller }}
{{- $found := lookup $class.apiVersion $class.kind "" $class.metadata.name | dig "spec" "controller" $wanted }}
{{- if ne $found $wanted }}
{{- $_ := set $class.spec "controller" $found }}
{{- $_ = set $class.metadata "annotations" (merge (dict "NEXT_CONTROLLER" $wanted) ($class.metadata.annotations | default dict)) }}
{{- $_ = set $.Values.objects $key (toJson $class) }}
{{- range $events, $controller := dict "pre-rollback" $found "post-install,post-upgrade,post-rollback" $wanted }}
{{- $hook := deepCopy $class }}
{{- $_ = set $hook.spec "controller" $controller }}
{{- $_ = set $hook.metadata.labels "app.kubernetes.io/managed-by" "Helm" }}
{{- $_ = merge $hook.metadata.annotations (dict "meta.helm.sh/release-name" $.Release.Name) }}
{{- $_ = merge $hook.metadata.annotations (dict "meta.helm.sh/release-namespace" $.Release.Namespace) }}
{{- $_ = merge $hook.metadata.annotations (dict "helm.sh/hook" $events "helm.sh/hook-weight" "1") }}
{{- $_ = set $hook.metadata.annotations "helm.sh/hook-delete-policy" "before-hook-creation" }}
---
{{ toJson $hook }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
""".replace("NEXT_CONTROLLER", NEXT_CONTROLLER)  # noqa: E501


def class_replacing_chart(site: Site) -> str:
    """Adds the chart to the stack, and returns its path."""
    return site.asset(f"{OBJECTS_ASSET}-classes", Path(_folder().name))


@cache
def _folder() -> "tempfile.TemporaryDirectory[str]":
    """Only a controller's release has this chart, because a changed chart upgrades every release that uses it."""
    folder = tempfile.TemporaryDirectory(prefix="gatehouse-")
    shutil.copytree(OBJECTS_CHART, folder.name, dirs_exist_ok=True, copy_function=shutil.copyfile)
    template = Path(folder.name, "templates/objects.yaml")
    template.write_bytes(_PRELUDE.encode() + template.read_bytes())
    return folder
