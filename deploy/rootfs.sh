#!/usr/bin/env bash
# rootfs.sh BINARY FOLDER: fills FOLDER with all that BINARY needs to run, and nothing else.
set -euo pipefail
binary=$1 root=$2
mkdir -p "$root"
install -m 755 "$binary" "$root/"

# Before 2.34, glibc resolves names through modules that it loads as it runs, and that ldd does not show.
libc=$(ldd "$binary" | grep -o '/[^ ]*/libc\.so[^ ]*')
modules=()
for module in "${libc%/*}"/libnss_{files,dns}.so.2; do
  [[ ! -f $module ]] || modules+=("$module")
done
ldd "$binary" "${modules[@]}" | grep -o '\s/[^ ]*' | cat - <(printf '%s\n' "${modules[@]}") | while read -r library; do
  [[ -z $library ]] || install -D "$library" "$root$library"
done
install -D -m 644 /dev/stdin "$root/etc/nsswitch.conf" <<<"hosts: files dns"

for bundle in /etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt; do
  [[ ! -f $bundle ]] || exec install -D -m 644 "$bundle" "$root/etc/ssl/certs/ca-certificates.crt"
done
echo "No CA certificates were found: install the ca-certificates package." >&2
exit 1
