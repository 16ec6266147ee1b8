"""The Terraform resources of a CoreDns that are not its release or its Service."""

import json
from collections.abc import Mapping, Sequence

from constructs_lib.checks.arguments import short_hash
from constructs_lib.checks.tokens import split_tokens, terraform_text
from constructs_lib.contract import PLACEHOLDER, SHARD_LABEL, Role
from constructs_lib.dns.server import config
from constructs_lib.dns.server.config import ZoneText
from constructs_lib.dns.zones.dnssec import DnssecKey
from constructs_lib.synth.cdk import TerraformLocal, TerraformOutput, TerraformResource, TerraformVariable, Token
from constructs_lib.synth.release import Release
from constructs_lib.synth.site import Site, path_for_terraform
from constructs_lib.synth.terraform import add_resource, address, logical_id

DATE_SERIAL = 1_990_000_000  # from here up, a serial is a date such as 2026122501, and lies ahead of Unix time
_START_OF_2026 = 1_767_225_600


class ServerResources:
    """Adds the resources that a CoreDns's release needs. Each one is applied before the release."""

    def __init__(self, release: Release) -> None:
        self._server, self._site, self._release = release.owner, release.owner._site, release.resource

    @property
    def site(self) -> Site:
        return self._site

    def wait_for(self, resource: TerraformResource) -> None:
        self._site.coordinator.order(self._release, after=resource)

    def require(self, conditions: Sequence[Mapping[str, str]]) -> None:
        """Has Terraform stop before the release changes, unless the conditions hold."""
        self._release.add_override("lifecycle.precondition", list(conditions))

    def _add(self, kind: str, role: str, settings: Mapping[str, object]) -> TerraformResource:
        resource = add_resource(self._server, kind, self._id(role), settings)
        if kind != "terraform_data" and self._server._holding:
            self._server._holding.add(resource, settings)
        self._site.coordinator.order(resource, after=self._site.namespace_ready(self._server.namespace))
        self._site.coordinator.order(self._release, after=resource)
        return resource

    def _id(self, role: str) -> str:
        return logical_id(role, self._server.namespace, self._server.name)

    def shard(self, id: str, data: Mapping[str, str]) -> str:
        """Adds a ConfigMap with parts of large zones, and returns a token for its name.

        New content gets a new name, and the old ConfigMap stays until the pods have rolled, so a pod never sees a mix
        of two versions. The API server picks the name, so it cannot clash with one that a failed deploy left.
        """
        text = json.dumps(data, sort_keys=True, indent=0)
        path = self._site.text_asset(self._id(f"zones-{id}"), "data.json", text)
        metadata = {
            "generate_name": f"{self._server.name[:30]}-zones-{short_hash(text)}-",
            "namespace": self._server.namespace,
            "labels": {SHARD_LABEL: self._server.name},
        }
        content = {"data": f'${{jsondecode(file("{path}"))}}', "immutable": True}
        settings = {"metadata": metadata, **content, "lifecycle": {"create_before_destroy": True}}
        return self._add("kubernetes_config_map_v1", f"zones-{id}", settings).get_string_attribute("metadata[0].name")

    def serial(self, zone: ZoneText) -> str:
        """Returns a token for the Unix time of the zone's last change, shifted if its serial is a date."""
        role = f"{Role.SERIAL}-{short_hash(zone.origin)}"
        tokens = split_tokens("\n".join(zone.file.lines))[1::2]
        settings = {
            "input": "${timestamp()}",
            "triggers_replace": [zone.file.fingerprint, *tokens],
            "lifecycle": {"ignore_changes": ["input"]},
        }
        time = f"{address(self._add('terraform_data', role, settings))}.output"
        year, month, day, hour, minute, second = (
            f'tonumber(formatdate("{part}", {time}))' for part in ("YYYY", "M", "D", "h", "m", "s")
        )
        # Terraform has no function for it. With years that start in March, a leap day is the last of its year.
        years, months = f"({year} - ({month} < 3 ? 1 : 0))", f"(({month} + 9) % 12)"
        days = f"365 * {years} + floor({years} / 4) + floor((153 * {months} + 2) / 5) + {day} - 719484"
        ahead = zone.serial - _START_OF_2026 if zone.serial >= DATE_SERIAL else 0
        seconds = f"({days}) * 86400 + {hour} * 3600 + {minute} * 60 + {second}"
        local = TerraformLocal(self._server, role, f"${{tostring(({seconds} + {ahead}) % 4294967296)}}")
        local.override_logical_id(self._id(role))
        return Token.as_string(local.expression)

    def key_secret(self, key: DnssecKey) -> str:
        """Adds a key's write-only Secret and returns its name. It stays until the pods that read it have rolled."""
        base, variable = config.key_name(key), self._variable(key)
        path = json.dumps(path_for_terraform(self._site.stack, key.private_file), ensure_ascii=False)
        private = f'({variable} != "" ? {variable} : try(file(pathexpand({terraform_text(path)})), ""))'
        given = {
            "condition": f'${{{private} != ""}}',
            "error_message": terraform_text(
                f"The private half of the key {key.tag} of {key.origin} is missing. "
                f"Put {key.private_file.name} beside the public file, or its text into {key.variable}."
            ),
        }
        name = f"{self._server.name}-dnssec-{base}"
        settings = {
            "metadata": {"name": name, "namespace": self._server.namespace},
            # CoreDNS stops reading at a carriage return, and needs the final newline that a shell strips.
            "data_wo": {"key": f"{key.record}\n", "private": f'${{replace({private}, "/[\\r\\ufeff]/", "")}}\n'},
            "data_wo_revision": 1,
            "lifecycle": {"create_before_destroy": True, "precondition": [given]},
        }
        self._add("kubernetes_secret_v1", f"dnssec-{base}", settings)
        return name

    def _variable(self, key: DnssecKey) -> str:
        name = key.variable.removeprefix("TF_VAR_")
        if self._site.node.try_find_child(name) is None:
            variable = TerraformVariable(self._site, name, type="string", default="", sensitive=True)
            variable.override_logical_id(name)
            variable.add_override("ephemeral", True)
            fits = f'can(regex("Private-key-format:.*\\n", var.{name}))'
            if key.checksum:
                fits += f' && sha256(replace(var.{name}, "/[[:space:]\\ufeff]/", "")) == "{key.checksum}"'
            variable.add_validation(
                condition=f'${{contains(["", "{PLACEHOLDER}"], var.{name}) || ({fits})}}',
                error_message=terraform_text(f"Set {key.variable} to the text of {key.private_file.name}."),
            )
        return f"var.{name}"

    def delegation_output(self, records: Mapping[str, Sequence[str]]) -> None:
        value = {origin: [terraform_text(line) for line in lines] for origin, lines in records.items()}
        # An output's own value would be saved by a deploy that fails, and name a key that is not served.
        served = add_resource(self._server, "terraform_data", self._id(Role.DELEGATION), {"input": value})
        self._site.coordinator.order(served, after=self._release)
        output = TerraformOutput(self._server, Role.DELEGATION, value=f"${{{address(served)}.output}}")
        output.override_logical_id(self._id(Role.DELEGATION))
