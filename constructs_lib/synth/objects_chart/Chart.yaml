apiVersion: v2
name: gatehouse-objects
description: Prints the Kubernetes objects that it is given.
version: 1.0.0
