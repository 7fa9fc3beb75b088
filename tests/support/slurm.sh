#!/usr/bin/env bash
# Usage: unshare -nm slurm.sh STATE_DIR COMMAND...
# Runs COMMAND beside a one-node SLURM that only this network and mount namespace can see.
set -euo pipefail
state=$1
shift

ip link set lo up
ip address add 127.0.0.2/8 dev lo
mkdir -p "$state"/{etc,controller,node}
mount --bind "$state/etc" /etc/slurm
cat >/etc/slurm/slurm.conf <<CONF
ClusterName=local
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$state/munge.socket
StateSaveLocation=$state/controller
SlurmdSpoolDir=$state/node
SlurmctldPidFile=$state/controller.pid
SlurmdPidFile=$state/node.pid
JobCompType=jobcomp/filetxt
JobCompLoc=$state/jobs.txt
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
ReturnToService=2
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2 RealMemory=8000
PartitionName=main Nodes=ALL Default=YES MaxTime=INFINITE State=UP
CONF

daemons=()
trap 'scancel --me || true; kill "${daemons[@]}"; wait' EXIT
mungekey --create --keyfile "$state/munge.key"
munged --foreground --force --key-file "$state/munge.key" --socket "$state/munge.socket" \
  --pid-file "$state/munge.pid" --seed-file "$state/munge.seed" >"$state/munge.log" 2>&1 &
daemons+=($!)
for _ in $(seq 100); do [ -S "$state/munge.socket" ] && break || sleep 0.1; done
slurmctld -D >"$state/controller.log" 2>&1 &
daemons+=($!)
slurmd -D -N localhost >"$state/node.log" 2>&1 &
daemons+=($!)
for _ in $(seq 60); do [ "$(sinfo --noheader --format %T)" = idle ] && break || sleep 0.5; done

"$@"
