#!/bin/bash
# The script writes files into its folder, and the tasks of both nodes read them.
#SBATCH -N2
#SBATCH --ntasks-per-node=1
set -e

config=./config.$SLURM_JOBID.json
for batch in 4 8; do
  cat >"$config" <<END
{"nodes": $SLURM_NNODES, "batch": $((batch * SLURM_NNODES))}
END
  srun -l cat "$config" | sort
done

mkdir -p generated
printf '#!/bin/sh\necho "$SLURM_NODEID runs in ${PWD##*/}"\n' >generated/start
chmod +x generated/start
cd generated
srun ./start | sort
cd "$SLURM_SUBMIT_DIR"
rm -r "$config" generated
srun -l bash -c '[[ -e $0 ]] || echo gone' "$config" | sort
