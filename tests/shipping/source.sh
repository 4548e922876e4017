#!/bin/sh
# source.sh archive FILE | clone: builds and installs a copy of the sources, then moves the copy
# away and uses the installation.
set -u
. tests/support/tap.sh

copy=$temp_dir/copy
prefix=$temp_dir/prefix
origin=$1
archive=${2-}

if [ "$origin" = clone ] && [ ! -e .git ]; then
    echo 'ok a clone installs # SKIP this is not a checkout'
    exit
fi

make_in_copy() {
    env -u BUILD -u SANITIZE -u MAKELEVEL make -s -C "$copy" "$@"
}

build_and_install() {
    if [ "$origin" = clone ]; then
        git clone -q "file://$PWD" "$copy"
    else
        mkdir "$copy"
        tar -xzf "$archive" -C "$copy" --strip-components=1
    fi
    make_in_copy -j"$(nproc)"
    make_in_copy install PREFIX="$prefix" LDCONFIG=true
    mv "$copy" "$copy.away"
}

uninstall_leaves_no_file() {
    mv "$copy.away" "$copy"
    make_in_copy uninstall PREFIX="$prefix" LDCONFIG=true
    find "$prefix" ! -type d -o -name '*sentinel*' | diff /dev/null -
}

archive_is_reproducible() {
    make_in_copy dist
    cmp "$archive" "$copy/build/${archive##*/}"
}

run_case "the $origin builds and installs" build_and_install
tests/install/use.sh "$prefix" || failure_count=$((failure_count + 1))
run_case 'uninstall leaves nothing' uninstall_leaves_no_file
[ "$origin" = clone ] ||
    run_case 'the unpacked archive reproduces itself byte for byte' archive_is_reproducible
finish_tests
