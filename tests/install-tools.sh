#!/usr/bin/env bash
# Installs the named programs into .tools, from conda-forge, unless they are on PATH.
set -euo pipefail
prefix=$(cd "$(dirname "$0")/.." && pwd)/.tools
export PATH=$prefix/bin:$PATH

packages=()
for program in "$@"; do
  command -v "$program" >/dev/null && continue
  case $program in
    kube-* | kubelet) packages+=(kubernetes-server=1.34.3) ;;
    kubectl) packages+=(kubernetes-client=1.34.3) ;;
    etcd | etcdctl) packages+=(etcd=3.4.16) ;;
    helm) packages+=(kubernetes-helm=4.2.0) ;;
    moto_server) packages+=(moto=5.1.22 flask flask-cors) ;;
    biome) packages+=(biome=2.4.10) ;;
    tsc) packages+=(typescript=5.9.3 nodejs=22) ;;
    # conda-forge has neither.
    chromium | prometheus-alertmanager)
      root=()
      ((EUID == 0)) || root=(sudo)
      "${root[@]}" apt-get update -qq
      "${root[@]}" apt-get install -qq --yes "$program" >/dev/null
      ;;
    cargo-deny) packages+=(cargo-deny=0.19.0) ;;
    *) packages+=("$program") ;;
  esac
done
((${#packages[@]})) || exit 0
read -ra packages <<<"$(printf '%s\n' "${packages[@]}" | sort -u | xargs)"

if ! command -v micromamba >/dev/null; then
  echo "Missing: ${packages[*]}. Put them on PATH, or install micromamba, which fetches them." >&2
  exit 1
fi
action=create
[[ ! -d $prefix/conda-meta ]] || action=install
echo "Installing into .tools: ${packages[*]}" >&2
micromamba "$action" --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "${packages[@]}"
