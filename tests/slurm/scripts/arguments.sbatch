#!/bin/bash
# Arguments reach the script, and then the tasks, as they were typed.
#SBATCH --nodes=2

echo "$# arguments, then ${99:-a default}"
printf '[%s]\n' "$@"
srun -l printf '[%s]\n' "$@" | sort --stable -k1,1
echo 'in the script: $(X) $$(X) {{id}} {% raw %}'
srun echo --nodes=1 -l
