"""The program that runs beside Traefik, and turns the behaviour of each Ingress into Traefik's configuration.

An Ingress can only name a middleware that is defined somewhere else. A guard would then arrive apart from its route,
and need a CRD or a restart. Here a route and its guards are one object, and reach Traefik in one file.

No request passes through this program. It runs on the standard library and `constructs_lib.routing` alone.
"""
