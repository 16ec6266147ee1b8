apiVersion: v2
name: echo
version: 0.1.0
