"""The file in each stack's folder that tells `gatehouse verify` what the code declares."""

FILE_NAME = "gatehouse.json"
FORMAT = 1
ROUTE_LABELS = {"app.kubernetes.io/name": "gatehouse-route"}  # of the Ingresses that `publish` makes
PORT_ANNOTATION = "gatehouse/"  # on a controller's Service, before the name of each port that `expose` opens
READ_ONLY = "GATEHOUSE_READ_ONLY"  # set for a synth that must not write into the project
