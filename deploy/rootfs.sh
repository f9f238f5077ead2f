#!/usr/bin/env bash
# rootfs.sh BINARY FOLDER: fills FOLDER with all that BINARY needs to run, and nothing else.
set -euo pipefail
binary=$1 root=$2
mkdir -p "$root"
install -m 755 "$binary" "$root/"
ldd "$binary" | grep -o '/[^ ]*' | while read -r library; do install -D "$library" "$root$library"; done

for bundle in /etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt; do
  [[ ! -f $bundle ]] || exec install -D -m 644 "$bundle" "$root/etc/ssl/certs/ca-certificates.crt"
done
echo "No CA certificates were found: install the ca-certificates package." >&2
exit 1
