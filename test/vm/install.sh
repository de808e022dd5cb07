#!/usr/bin/env bash
# Installs what the whole-node tests run, and builds the guest unless the cache holds one from the same recipe.
set -euo pipefail
here=$(dirname "$0")
source "$here/../../scripts/install-tools.sh"

require_root
[ "$(uname -m)" = x86_64 ] || fail "The guest runs this machine's kubelet and Node, so this needs x86-64."
install_debian_packages qemu-system-x86 mmdebstrap debian-archive-keyring buildah e2fsprogs \
  openssh-client iproute2 util-linux procps python3 openssl curl
install_kubernetes_1_34
install_conda_packages node-24 nodejs=24

guest=$TOOLS/guest
recipe=$(cat "$here/build-guest.sh" "$TOOLS"/{kubernetes-1.34,node-24}/.contents | sha256sum)
[ "$(cat "$guest/.contents" 2>/dev/null)" != "$recipe" ] || exit 0

update_apt_once
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
[ -n "$mirror" ] || fail "apt has no Debian mirror configured, and the guest is built from one."
rm -rf "$guest" && mkdir -p "$guest"
unshare --mount --pid --fork --mount-proc --kill-child \
  "$here/build-guest.sh" "$guest" "$mirror" "$TOOLS/kubernetes-1.34/bin" "$TOOLS/node-24"
echo "$recipe" >"$guest/.contents"
