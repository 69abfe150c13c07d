"""`submit`: from a folder and a command, or a Slurm script, to a TrainJob. docs/submit.md describes it."""
