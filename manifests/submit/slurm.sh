#!/bin/sh
# A Slurm script's pods have this file as srun, scontrol, batch and task. It runs the module of that name.
# Python gets none of the caller's variables, which could break it. It reads them from descriptor 3.
exec /usr/bin/env -i PATH=/usr/bin:/bin /mnt/flux/run/bin/flux python -I -B -c \
  'import runpy, sys; sys.path.append("/etc/trainstack-job"); runpy.run_module("slurm", run_name="__main__")' \
  "${0##*/}" "$@" 3<<VARIABLES
$(PATH=/usr/bin:/bin base64 <"/proc/$$/environ")
VARIABLES
