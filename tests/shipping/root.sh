# shellcheck shell=sh
# Sourced after tap.sh: a fresh Debian root in the temporary directory. DEBIAN_MIRROR selects its
# mirror. The base system is cached in $BUILD for the next run.

root=${temp_dir:?}/root

# Mounts and processes are private to the command, so none outlives it.
run_in_root() {
    # shellcheck disable=SC2016 # the inner shell expands its own arguments
    unshare --mount --pid --fork --kill-child sh -ec '
        mount -t proc proc "$0/proc"
        mount -t devpts -o newinstance,ptmxmode=666 devpts "$0/dev/pts"
        mount -t tmpfs tmpfs "$0/dev/shm"
        chroot "$0" "$@"' "$root" \
        env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin DEBIAN_FRONTEND=noninteractive "$@"
}

install_in_root() {
    run_in_root apt-get install -qq -y --no-install-recommends "$@"
}

# make_root SUITE
make_root() {
    suite=$1
    base_system=$BUILD/debian-$suite.tar
    if [ ! -f "$base_system" ]; then
        debootstrap "$suite" "$temp_dir/base_system" ${DEBIAN_MIRROR:+"$DEBIAN_MIRROR"} >/dev/null
        tar -cf "$base_system.part" -C "$temp_dir/base_system" .
        mv "$base_system.part" "$base_system"
    fi
    mkdir "$root"
    tar -xf "$base_system" -C "$root"
    cp /etc/hosts /etc/resolv.conf "$root/etc"
    # Behind a proxy with its own certificate authority, pip needs the host's certificates.
    certificates=${SSL_CERT_FILE:-/etc/ssl/certs/ca-certificates.crt}
    if [ -f "$certificates" ]; then
        install -D -m 644 "$certificates" "$root/usr/local/share/ca-certificates/host.crt"
    fi
    # The root shares this machine's network, so no package may start its server.
    printf '#!/bin/sh\nexit 101\n' >"$root/usr/sbin/policy-rc.d"
    chmod +x "$root/usr/sbin/policy-rc.d"
    run_in_root apt-get -qq update
}
