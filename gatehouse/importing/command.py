"""The arguments of `gatehouse import`."""

from typing import Annotated

import typer

from gatehouse.errors import EXIT_CHECK_FAILED, CommandError
from gatehouse.importing.options import Options


def import_(
    files: Annotated[
        list[str] | None, typer.Argument(metavar="FILE...", help="YAML, JSON, Corefiles or zones; - is standard input.")
    ] = None,
    from_cluster: Annotated[
        bool, typer.Option("--from-cluster", help="Read kubectl's cluster. It changes nothing, and reads no Secret.")
    ] = False,
    context: Annotated[str | None, typer.Option(help="The context for --from-cluster. Default: kubectl's.")] = None,
    namespace: Annotated[str, typer.Option(help="The namespace of the objects that name none.")] = "default",
    classes: Annotated[
        list[str] | None,
        typer.Option("--class", help="Import only this IngressClass. May be repeated. Default: ingress-nginx's."),
    ] = None,
    axfr: Annotated[
        list[str] | None, typer.Option(metavar="ZONE@SERVER[:PORT]", help="Transfer this zone. May be repeated.")
    ] = None,
    tsig_key: Annotated[str | None, typer.Option(metavar="FILE", help="The file with the key for --axfr.")] = None,
    origin: Annotated[str | None, typer.Option(help="The domain of a zone file that does not say it.")] = None,
    host: Annotated[str | None, typer.Option(help="The host of the Ingress rules that name none.")] = None,
) -> None:
    """Print the Python for what you run today. It reads Ingresses, ingress-nginx's settings, Corefiles, zones and
    headscale's configuration. Exits with 3 if something was not carried over, which is then a TODO in the program and
    a line on standard error.

    Example: gatehouse import --from-cluster > stacks/imported.py
    """
    from constructs_lib.checks.arguments import MAX_SUBDOMAIN_LENGTH, check_name
    from constructs_lib.checks.errors import ConfigError, Problems
    from constructs_lib.checks.memory import collector_paused
    from gatehouse.importing import cluster, documents
    from gatehouse.importing.coredns.files import parse
    from gatehouse.importing.coredns.transfer import transferred
    from gatehouse.importing.sources import imported
    from gatehouse.importing.summary import summary

    if not files and not from_cluster and not axfr:
        raise typer.BadParameter("name a file, - for standard input, --from-cluster or --axfr")
    if tsig_key and not axfr:
        raise typer.BadParameter("--tsig-key needs --axfr")
    if context and not from_cluster:
        raise typer.BadParameter("--context needs --from-cluster")
    check_name(usage := Problems(), "--namespace", namespace)
    if host is not None:
        check_name(usage, "--host", host.removeprefix("*."), limit=MAX_SUBDOMAIN_LENGTH, dots=True)
    if usage.found:
        raise typer.BadParameter(usage.found[0])
    options = Options(namespace=namespace, host=host or "", classes=tuple(classes or ()), origin=origin)
    try:
        with collector_paused():
            with Problems() as problems:
                found = cluster.read_cluster(context) if from_cluster else []
                for file in dict.fromkeys(files or ()):
                    with problems.catching():
                        found += parse(*documents.content_of(file))
                for request in dict.fromkeys(axfr or ()):
                    with problems.catching():
                        found.append(transferred(request, tsig_key))
            program, skipped = imported(found, options)
    except ConfigError as error:
        raise CommandError(str(error)) from None
    if not program.imported.total() and not program.leftovers:
        wanted = "Ingresses, ingress-nginx's values, a Corefile, a zone file or headscale's config.yaml"
        raise CommandError(f"{summary(program, skipped)} Pass {wanted}")
    typer.echo(program.text().encode(), nl=False)
    typer.echo(summary(program, skipped), err=True)
    if program.leftovers:
        raise typer.Exit(EXIT_CHECK_FAILED)
