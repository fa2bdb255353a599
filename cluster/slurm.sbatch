#!/usr/bin/env bash
# Starts Ray on the allocation's nodes and runs a sweep on it. From the repository's root, with the
# environment that has soundfold activated, and with the arguments of `soundfold run`:
#   sbatch --nodes 4 --gpus-per-node 2 cluster/slurm.sbatch EXPERIMENT --out /shared/runs/NAME
# A job that is pre-empted, loses a node or nears its time limit is requeued, and carries on from --out.
#SBATCH --job-name=soundfold
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --mem=48G
#SBATCH --time=12:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@180
set -euo pipefail

# Other users can reach these nodes' ports, so each start has a token of its own, which is never written down.
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0
export SOUNDFOLD_CACHE=${SOUNDFOLD_CACHE:-/tmp/soundfold-$UID} # On each node's own disk.

head=$SLURMD_NODENAME
host=$(scontrol show node "$head" | grep -oP 'NodeAddr=\K\S+')
# Ports follow from the job's number, so that two jobs can share a node.
port=$((20000 + SLURM_JOB_ID % 1000 * 10))
dashboard=http://127.0.0.1:$((port + 1))
node=(--block --num-cpus "$SLURM_CPUS_PER_TASK" --min-worker-port 0 --max-worker-port 0)
step=(srun --overlap --ntasks-per-node 1 --cpus-per-task "$SLURM_CPUS_PER_TASK")

trap 'echo "The time limit is near: requeueing."; scontrol requeue "$SLURM_JOB_ID"' USR1

"${step[@]}" --nodes 1 --ntasks 1 --nodelist "$head" \
  ray start --head "${node[@]}" --port "$port" --temp-dir "/tmp/ray-$SLURM_JOB_ID" \
  --dashboard-host 127.0.0.1 --dashboard-port $((port + 1)) \
  --ray-client-server-port $((port + 2)) --dashboard-agent-listen-port $((port + 3)) &

await_nodes() {
  local deadline=$((SECONDS + 600))
  until [[ $(ray list nodes --address "$dashboard" --format json --limit 10000 2>/dev/null |
    grep -o '"ALIVE"' | wc -l) -ge $1 ]]; do
    if ((SECONDS > deadline)); then
      echo "Fewer than $1 Ray node(s) came up in ten minutes." >&2
      exit 1
    fi
    sleep 3
  done
}

await_nodes 1
if ((SLURM_JOB_NUM_NODES > 1)); then
  others=$((SLURM_JOB_NUM_NODES - 1))
  "${step[@]}" --nodes "$others" --ntasks "$others" --exclude "$head" \
    ray start --address "$host:$port" "${node[@]}" --dashboard-agent-listen-port $((port + 4)) &
  await_nodes "$SLURM_JOB_NUM_NODES"
fi

# In the background, as bash runs a trap only between commands. Slurm ends Ray when this script ends.
ray job submit --address "$dashboard" -- python jobs/nested_cv.py "$@" &
job=$!
status=0
wait "$job" || status=$?
if ((status > 128)); then
  wait "$job" # The trap cut the first wait short, and the requeue is about to end this attempt.
fi
exit "$status"
