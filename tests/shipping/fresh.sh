#!/bin/sh
# fresh.sh ARCHIVE PAGE: runs the snippets of PAGE that are fenced as "sh system", in order, as an
# ordinary user of a fresh Debian system that has only make, sudo and the sources. DEBIAN_SUITE
# selects a release other than stable.
set -eu
. tests/support/tap.sh
. tests/shipping/root.sh

if [ "$(id -u)" != 0 ]; then
    echo 'Only root can make a Debian root.' >&2
    exit 1
fi

make_root "${DEBIAN_SUITE:-trixie}"
install_in_root make sudo >/dev/null
run_in_root useradd --create-home user
echo 'user ALL=(ALL) NOPASSWD: ALL' >"$root/etc/sudoers.d/user"
echo 'APT::Get::Assume-Yes "true";' >"$root/etc/apt/apt.conf.d/yes"
cp "$1" "$root/home/user/source.tar.gz"

# shellcheck disable=SC2016 # the backticks are Markdown's
sed -n '/^```sh system$/,/^```$/{/^```/!p}' "$2" >"$root/home/user/commands"

# Each line runs in its own shell, because `set -e` ignores a failure before &&.
# shellcheck disable=SC2016 # the user's shell expands them
run_in_root su - user -c 'tar -xzf source.tar.gz && cd libsentinel-* &&
    while read -r line; do echo "$ $line" && sh -c "$line" </dev/null || exit; done <../commands'

find "$root/etc/init.d" -type f -cnewer "$root/etc/sudoers.d/user" >"$temp_dir/services"
if [ -s "$temp_dir/services" ]; then
    echo "$2 installs services: $(cat "$temp_dir/services")" >&2
    exit 1
fi
