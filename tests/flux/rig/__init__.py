"""A stand-in for the kubelet, which runs the pods of a rendered JobSet in Linux namespaces.

Every container gets its command, environment and mounts from the pod spec. Every image is this
machine's file system, read-only. The pods share a private bridge that reaches nothing else.
"""
