"""The Terraform elements that Gatehouse writes.

They are built on cdktf's own classes. Importing the generated provider bindings would load every resource that the
providers have, which takes several times as long as the rest of a synth.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from constructs import Construct

from constructs_lib.contract import PROVIDER_ALIAS
from constructs_lib.synth.cdk import (
    App,
    DefaultTokenResolver,
    StringConcat,
    TerraformDataSource,
    TerraformElement,
    TerraformProvider,
    TerraformResource,
    TerraformStack,
    Tokenization,
)

# The versions that the pinned bindings ask for, so that a user's own resources can share a stack with ours.
PROVIDER_VERSIONS = {"helm": "3.1.1", "kubernetes": "2.38.0"}


class Provider(TerraformProvider):
    """A provider block. Our resources name the aliased one, so they never follow a provider of the user's."""

    def __init__(self, scope: Construct, name: str, settings: Mapping[str, object], *, aliased: bool) -> None:
        super().__init__(
            scope,
            f"{name}-{PROVIDER_ALIAS if aliased else 'default'}",
            terraform_resource_type=name,
            terraform_provider_source=f"hashicorp/{name}",
            terraform_generator_metadata={"provider_name": name, "provider_version": PROVIDER_VERSIONS[name]},
        )
        _set(self, {**settings, "alias": PROVIDER_ALIAS if aliased else None})


class Blocks(TerraformElement):
    """Plain Terraform JSON for a stack. It takes what CDKTF has no class for, and is quick to add to in bulk."""

    def __init__(self, scope: Construct) -> None:
        super().__init__(scope, "blocks")
        self._document: dict[str, Any] = {}

    def add(self, kind: str, name: str, body: object) -> None:
        self._document.setdefault(kind, {})[name] = body

    def append(self, kind: str, body: Mapping[str, object]) -> None:
        """Adds a block that has no name, such as an `import`."""
        self._document.setdefault(kind, []).append(body)

    def local(self, name: str, value: object) -> str:
        self.add("locals", name, value)
        return f"local.{name}"

    def resource(self, kind: str, name: str, settings: Mapping[str, object]) -> None:
        self._document.setdefault("resource", {}).setdefault(kind, {})[name] = _with_provider(kind, settings)

    def data_source(self, kind: str, name: str, settings: Mapping[str, object]) -> str:
        self._document.setdefault("data", {}).setdefault(kind, {})[name] = _with_provider(kind, settings)
        return f"data.{kind}.{name}"

    def to_terraform(self) -> Any:
        return self._document


def stack_folder(stack: TerraformStack) -> Path:
    return Path(App.of(stack).outdir).resolve() / "stacks" / stack.node.id


def logical_id(*names: str) -> str:
    """Joins names into the name part of an address. No name has a `_` and only the last has dots, so none collide."""
    return "_".join(names).replace(".", "_")


def add_resource(scope: Construct, kind: str, name: str, settings: Mapping[str, object]) -> TerraformResource:
    """Adds a resource at the address `kind.name`, wherever `scope` is. Settings that are None are left out."""
    resource = TerraformResource(scope, f"{kind}.{name}", terraform_resource_type=kind)
    _place(resource, kind, name, settings)
    return resource


def add_data_source(scope: Construct, kind: str, name: str, settings: Mapping[str, object]) -> TerraformDataSource:
    source = TerraformDataSource(scope, f"data.{kind}.{name}", terraform_resource_type=kind)
    _place(source, kind, name, settings)
    return source


def expression(stack: TerraformStack, value: object) -> Any:
    """Returns the Terraform text that the tokens in `value` become."""
    return Tokenization.resolve(value, scope=stack, resolver=DefaultTokenResolver(StringConcat()))


def address(element: TerraformElement) -> str:
    return str(expression(element.cdktf_stack, element.fqn)).removeprefix("${").removesuffix("}")


def _place(element: TerraformElement, kind: str, name: str, settings: Mapping[str, object]) -> None:
    element.override_logical_id(name)
    _set(element, _with_provider(kind, settings))


def _with_provider(kind: str, settings: Mapping[str, object]) -> dict[str, object]:
    provider = kind.partition("_")[0]
    return {**settings, **({"provider": f"{provider}.{PROVIDER_ALIAS}"} if provider in PROVIDER_VERSIONS else {})}


def _set(element: TerraformElement, settings: Mapping[str, object]) -> None:
    for key, value in settings.items():
        if value is not None:
            element.add_override(key, value)
