"""Builds the training runtimes. The templates in manifests/runtimes/ say which, and call these as `helpers`.

settings.py gives one runtime's settings, pods.py lays a pod out, and jobs.py puts a runtime around it.
supervisors.py has the sidecars that judge a pod's end, and nothing else knows their scripts.
"""
