#!/usr/bin/env bash
# cluster.sh SCRATCH LAYERS NODES COMMAND...: starts Slurm on an image, and runs COMMAND in the current folder.
# real.py runs this as the first process of new namespaces, so the mounts, links and daemons end with it.
set -euo pipefail
scratch=$1 layers=$2 last=$(($3 - 1))
shift 3

mount -t tmpfs scratch "$scratch"
mkdir "$scratch"/{changes,work,root}
root=$scratch/root
mount -t overlay image -o "lowerdir=$layers,upperdir=$scratch/changes,workdir=$scratch/work" "$root"
mkdir -p "$root"/{job,run/munge,etc/slurm}
mount --no-canonicalize --bind . "$root"/job
mount -t proc proc "$root"/proc
mount -t tmpfs -o mode=755 dev "$root"/dev
cp -a /dev/{null,zero,full,random,urandom,fd,stdin,stdout,stderr} "$root"/dev
mkdir "$root"/dev/{pts,shm}
mount -t devpts -o newinstance devpts "$root"/dev/pts
ln -s pts/ptmx "$root"/dev/ptmx
for gpu in {0..7}; do mknod "$root"/dev/nvidia"$gpu" c 1 3; done
# The PMIx plugin loads the library by the name that only its -dev package gives it.
for library in "$root"/usr/lib/*/pmix2/lib/libpmix.so.2.*; do ln -sr "$library" "${library%.so.*}.so"; done

printf '127.0.0.1 localhost\n192.0.2.1 controller\n' >"$root"/etc/hosts
for node in $(seq 0 $last); do echo "192.0.2.$((10 + node)) ref-node-0-$node"; done >>"$root"/etc/hosts
echo 'hosts: files' >"$root"/etc/nsswitch.conf
echo 'Name=gpu File=/dev/nvidia[0-7]' >"$root"/etc/slurm/gres.conf
# The default way to track processes would write to the machine's cgroups.
# slurmd still looks for them unless it is told their version.
echo CgroupPlugin=cgroup/v1 >"$root"/etc/slurm/cgroup.conf
cat >"$root"/etc/slurm/slurm.conf <<CONF
ClusterName=ref
SlurmctldHost=controller
SlurmdPidFile=/tmp/slurmd.pid
EnforcePartLimits=ALL
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
MpiDefault=none
GresTypes=gpu
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0
NodeName=ref-node-0-[0-$last] Sockets=1 CoresPerSocket=16 ThreadsPerCore=1 RealMemory=65536 Gres=gpu:8 Features=h100
NodeName=spare State=FUTURE
Licenses=seat
PartitionName=main Nodes=ref-node-0-[0-$last] Default=YES
CONF

inside=(chroot "$root" env --ignore-environment --chdir=/job HOME=/root
  PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin)
hostname controller
ip link set lo up
ip link add switch up type bridge
ip address add 192.0.2.1/24 dev switch
"${inside[@]}" munged --force 2>/dev/null
"${inside[@]}" slurmctld -D &>"$root"/var/log/slurmctld.log &

# As a pod does, each node has its own name, network, /tmp and /dev/shm.
start_node() {
  local node=$1 root=$2
  shift 2
  hostname "ref-node-0-$node"
  ip link add eth0 up type veth peer name "port$node" netns 1
  nsenter --net="$root/proc/1/ns/net" ip link set "port$node" up master switch
  ip address add "192.0.2.$((10 + node))/24" dev eth0
  ip link set lo up
  mount -t sysfs -o ro sysfs "$root/sys"
  for folder in tmp dev/shm var/spool; do mount -t tmpfs private "$root/$folder"; done
  mkdir "$root/var/spool/slurmd"
  exec "$@" slurmd -D
}
export -f start_node
for node in $(seq 0 $last); do
  unshare --uts --net --mount bash -ec 'start_node "$@"' - "$node" "$root" "${inside[@]}" \
    &>"$root/var/log/slurmd-$node.log" &
done

until [[ $("${inside[@]}" sinfo --noheader --format=%t 2>/dev/null) == idle ]]; do
  if ((SECONDS > 30)); then
    tail "$root"/var/log/slurm*.log >&2
    exit 1
  fi
  sleep 0.1
done
# Scripts may name this reservation, which holds no node back, as they may the feature h100 and the node spare.
"${inside[@]}" scontrol create reservation ReservationName=training Users=root Licenses=seat Flags=any_nodes \
  StartTime=now Duration=infinite >/dev/null
"${inside[@]}" "$@"
