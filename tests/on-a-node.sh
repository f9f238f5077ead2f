#!/usr/bin/env bash
# Runs a command where it may start a kubelet: with its own network, mounts and processes, and no route out.
# When the command ends, every container ends with it. Needs root.
set -euo pipefail
CGROUP=nhiguard-test

cgroups() {
  if [[ -f /sys/fs/cgroup/cgroup.controllers ]]; then echo /sys/fs/cgroup/; else printf '%s\n' /sys/fs/cgroup/*/; fi
}

if [[ $$ != 1 ]]; then
  ((EUID == 0)) || { echo "This needs root." >&2; exit 1; }
  for program in buildah containerd ip iptables /usr/lib/cni/bridge; do
    command -v $program >/dev/null && continue
    apt-get update -qq
    apt-get install -qq --yes buildah containerd containernetworking-plugins iproute2 iptables >/dev/null
  done
  NODE_STATE=$(mktemp -d)
  export NODE_STATE
  # shellcheck disable=SC2329 # The trap calls it.
  clean_up() {
    rm -rf "$NODE_STATE"
    cgroups | while read -r top; do [[ ! -d $top$CGROUP ]] || find "$top$CGROUP" -depth -type d -delete || true; done
  }
  trap clean_up EXIT
  unshare --net --pid --mount-proc --kill-child "$0" "$@"
  exit
fi

ip link set lo up
ip link add node type veth peer name peer
ip link set node up
ip link set peer up
# The node, and another machine for the thief.
ip address add 10.99.0.1/24 dev node
ip address add 192.168.66.6/32 dev peer
ip route add 10.96.0.0/16 dev node

mount --make-rshared /
for folder in /run /var/log /var/lib; do
  mkdir -p "$NODE_STATE$folder"
  mount --bind "$NODE_STATE$folder" $folder
done
# The kubelet insists on these values, which belong to the whole machine. It is shown copies.
while read -r setting value; do
  echo "$value" >"$NODE_STATE/${setting##*/}"
  mount --bind "$NODE_STATE/${setting##*/}" "/proc/sys/$setting"
done <<'LIST'
vm/overcommit_memory 1
vm/panic_on_oom 0
kernel/panic 10
kernel/panic_on_oops 1
kernel/keys/root_maxkeys 1000000
kernel/keys/root_maxbytes 25000000
LIST
cgroups | while read -r top; do mkdir -p "$top$CGROUP"; done
# Not `exec`: this shell stays as process 1, to reap what containers leave.
"$@"
