"""Builds the training runtimes. built.py says what each manifest in manifests/runtimes/ gives.

settings.py gives one runtime's settings, pods.py lays a pod out, and jobs.py puts a runtime around it.
agent.py adds the containers that judge a pod's end. residents/ builds the programs that outlive jobs.
"""
