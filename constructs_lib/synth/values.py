"""The `values` of a helm_release: Python values as the Terraform strings that deliver them exactly."""

import gzip
import re
from collections.abc import Mapping, Sequence
from typing import Any

from constructs import Construct

from constructs_lib.checks.errors import ConfigError, Problems
from constructs_lib.kube.escaping import Encoder, quoted
from constructs_lib.synth.cdk import TerraformLocal, TerraformResource
from constructs_lib.synth.replacing import class_replacing_chart
from constructs_lib.synth.site import Site
from constructs_lib.synth.terraform import expression

MAX_RELEASE_BYTES = 2**20  # Helm keeps a release in one Secret, gzipped and in base64
MAX_INLINE_CHARACTERS = 2**16  # Terraform's parser slows sharply on longer strings; file() does not


class Values:
    """The values of one release. They are encoded at once, so a mistake is raised by the call that made it."""

    def __init__(
        self,
        encoder: Encoder,
        text: str,
        *,
        objects: Sequence[Mapping[str, Any]] | None = None,
        apart: Sequence[str] = (),
        outlined: bool = False,
    ) -> None:
        self.objects = objects or ()
        """The objects that the bundled chart makes from these values. Empty for any other chart."""
        self._outlined = outlined
        self._apart = set(apart)
        self._late = encoder.late
        self.text = text
        """JSON, with a marker for each token."""
        self.more: list[str] = []
        """Entries that Helm merges over these values."""
        self._program: Values | None = None
        self._replaces_classes = False
        self._for_objects_chart = objects is not None
        # The bundled chart's release stores the text twice, as values and as the manifest. The spare twentieth is
        # for the chart, and for Helm's compressor being a little worse than this one.
        stored = len(gzip.compress(text.encode())) * (2 if self._for_objects_chart else 1) * 4 // 3 * 21 // 20
        if stored > MAX_RELEASE_BYTES:
            raise ConfigError(
                f"its Helm release would take about {stored:,} bytes, and the limit is {MAX_RELEASE_BYTES:,}; "
                "split the content over several constructs"
            )

    @classmethod
    def for_chart(cls, values: Mapping[str, object], *, outlined: bool = False) -> "Values":
        """Encodes the values of any chart.

        If one token is unknown in a plan, Terraform hides all the values. `outlined` adds a copy that has markers in
        place of the tokens, which the review can still read.
        """
        encoder = Encoder(chart_values=True)
        return cls(encoder, encoder.encode(values, "values"), outlined=outlined)

    @classmethod
    def for_objects(cls, objects: Sequence[Mapping[str, Any]], apart: Sequence[str] = ()) -> "Values":
        """Encodes objects for the bundled chart. The tokens in `apart` are often unknown in a plan, so they are kept
        apart from the other tokens.
        """
        encoder = Encoder()
        members = []
        with Problems() as problems:
            for item in sorted(objects, key=object_key):
                with problems.catching():
                    key = object_key(item)
                    members.append(f"{quoted(key)}:{quoted(encoder.encode(item, key))}")
        files = (f"{quoted(name)}:[{','.join(map(quoted, lines))}]" for name, lines in encoder.files.items())
        text = '{"files":{' + ",".join(files) + '},"objects":{' + ",".join(members) + "}}"
        return cls(encoder, text, objects=objects, apart=apart)

    def with_program(self, config_map: Mapping[str, Any]) -> "Values":
        """Adds a ConfigMap with a program of ours, in an entry of its own, so that the other objects stay short."""
        self._program, self.objects = Values.for_objects([config_map]), [*self.objects, config_map]
        return self

    def replacing_classes(self) -> "Values":
        """Lets an IngressClass among the objects change its `controller`, once the old pods have drained."""
        self._replaces_classes = True
        return self

    def apply_to(self, release: TerraformResource, site: Site) -> None:
        if self._replaces_classes:
            release.add_override("chart", class_replacing_chart(site))
        late = {marker: self._late_json(release, number, marker) for number, marker in enumerate(self._late)}
        if late and not self._for_objects_chart:
            entries = [re.sub("|".join(late), lambda marker: f"${{{late[marker[0]]}}}", self.text)]
            entries[:0] = [self.text] if self._outlined else []  # Helm merges the real ones over it
        else:
            entries = [self.text if len(self.text) <= MAX_INLINE_CHARACTERS else self._from_file(release, site)]
            # Tokens get separate entries, because one unknown value would otherwise hide every object from the plan.
            apart = {marker for marker, each in self._late.items() if not each.whole and each.token in self._apart}
            for group in ([marker for marker in late if (marker in apart) == side] for side in (False, True)):
                if pairs := ", ".join(f"{quoted(marker)} = {late[marker]}" for marker in group):
                    entries.append(f"${{jsonencode({{ late = {{ {pairs} }} }})}}")
        if self._program:
            # A plan prints the entries next to a changed one, so an empty entry keeps the source out of it.
            entries += ["{}", self._program._from_file(release, site, "program")]
        release.add_override("values", [*entries, *self.more])
        if late and isinstance(owner := release.node.scope, Construct):
            site.coordinator.at_synth(owner, lambda: self._refuse_secrets(site), last=True)

    def _late_json(self, release: TerraformResource, number: int, marker: str) -> str:
        """Returns the Terraform expression for the JSON text that takes a marker's place."""
        name = f"{release.friendly_unique_id}--{number}"
        TerraformLocal(release, name, self._late[marker].token).override_logical_id(name)
        # jsonencode leaves U+0085 raw, which YAML reads as a space, and « could start another marker.
        json = rf'replace(replace(jsonencode(local.{name}), "\u0085", "\\u0085"), "\u00ab", "\\u00ab")'
        return json if self._late[marker].whole else rf'trimsuffix(trimprefix({json}, "\""), "\"")'

    def _from_file(self, release: TerraformResource, site: Site, kind: str = "values") -> str:
        path = site.text_asset(f"{kind}-{release.friendly_unique_id}", "values.json", self.text)
        return f'${{file("{path}")}}'

    def _refuse_secrets(self, site: Site) -> None:
        text = str(expression(site.stack, [late.token for late in self._late.values()]))
        if used := sorted(site.sensitive_variables & set(re.findall(r"\bvar\.([\w-]+)", text))):
            raise ConfigError(
                f"the sensitive variable {', '.join(used)} would be stored in the state and in Helm's values; "
                "put it in a Secret, and refer to that"
            )


def object_key(item: Mapping[str, Any]) -> str:
    metadata = item["metadata"]
    return "/".join(filter(None, (item["kind"], metadata.get("namespace"), metadata["name"])))
