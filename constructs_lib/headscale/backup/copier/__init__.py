"""The program that takes and restores copies, in a pod that has the server's volume.

Its source is shipped in a ConfigMap, so it uses only Python's standard library. The command reads archives with it too.
"""
