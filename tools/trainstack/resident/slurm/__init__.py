"""Slurm's commands for a job on flux-launch. docs/slurm.md describes them.

`submit` sends this package with the job. It runs under Flux's Python, which may be as old as 3.8.
"""
