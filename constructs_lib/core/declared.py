"""What synth and the `gatehouse` command agree on. FILE_NAME, in each stack's folder, says what the code declares."""

FILE_NAME = "gatehouse.json"
FORMAT = 1
ROUTE_LABELS = {"app.kubernetes.io/name": "gatehouse-route"}  # of the Ingresses that `publish` makes
PORT_ANNOTATION = "gatehouse/"  # on a controller's Service, before the name of each port that `expose` opens
READ_ONLY = "GATEHOUSE_READ_ONLY"  # set for a synth that must not write into the project
OFFLINE = "GATEHOUSE_OFFLINE"  # set for a synth that must not read a cluster
PLACEHOLDER = "dW51c2Vk"  # what a review gives a secret variable: "unused", in base64
SHARD_LABEL = "gatehouse/zones-of"  # on a ConfigMap with parts of a CoreDns's zones; its value is that one's name
SHARD_FOLDER = "/etc/coredns-zones"  # where its pods have those parts
DELEGATION_OUTPUT = "delegation"  # starts the name of the output that has what a CoreDns's parent zones need
OBJECTS_ASSET = "objects-chart"  # in the chart path of every release of the bundled chart
PIN = "gatehouse_cluster"  # names the resources that tie a state to its cluster
REFUSING = "forward . 127.0.0.1:1054"  # in a Corefile: to a port of the same pod that has no zone, and so refuses
FILLER = r"TYPE65280 \# 3 656e74"  # a record of a private type, for a name that has only other names under it
