#!/bin/sh
# use.sh [PREFIX]: builds the first program in each supported way, against the libsentinel that is
# installed under PREFIX or in the system directories.
# shellcheck disable=SC2046,SC2086 # compiler flags are meant to be split into words
set -u
. tests/support/tap.sh

prefix=${1-}
export PKG_CONFIG_PATH="${prefix:+$prefix/lib/pkgconfig:}${PKG_CONFIG_PATH-}"
libdir=$(pkg-config --variable=libdir sentinel)
components=$(find "$libdir/pkgconfig" -name 'sentinel-*.pc' | sed 's/.*sentinel-\(.*\)\.pc$/\1/')
shared="$(pkg-config --libs sentinel) ${prefix:+-Wl,-rpath,$libdir}"
static="-static $(pkg-config --static --libs sentinel)"

assert_calls_are_limited() {
    "$1" examples/first.yaml >"$temp_dir/stdout"
    head -n 1 "$temp_dir/stdout" | grep -E 'placed|passed'
    grep -q blocked "$temp_dir/stdout"
}

# test_program_limits_calls COMPILER SOURCE LINK-FLAGS...
test_program_limits_calls() {
    compiler=$1 source=$2
    shift 2
    $compiler $source $(pkg-config --cflags sentinel) "$@" -o "$temp_dir/first"
    assert_calls_are_limited "$temp_dir/first"
}

test_every_library_links() {
    for component in $components; do
        test_program_limits_calls "$CC" examples/first.c -Wl,--no-as-needed \
            $(pkg-config --libs "sentinel-$component") $shared
    done
}

test_cmake_project_limits_calls() {
    cmake -S tests/install/cmake -B "$temp_dir/cmake" -DCMAKE_PREFIX_PATH="$prefix" \
        -DCOMPONENT_NAMES="$(printf '%s;' $components)" --log-level=WARNING
    cmake --build "$temp_dir/cmake" -- -s
    for program in "$temp_dir"/cmake/first* "$temp_dir"/cmake/with-*; do
        assert_calls_are_limited "$program"
    done
    objdump -p "$temp_dir/cmake/first" | grep -q 'NEEDED.*libsentinel'
    ! objdump -p "$temp_dir"/cmake/*-static | grep 'NEEDED.*libsentinel'
}

run_case 'C limits a call, shared' test_program_limits_calls "$CC" examples/first.c $shared
run_case 'C limits a call, static' test_program_limits_calls "$CC" examples/first.c $static
run_case 'C++ limits a call, shared' test_program_limits_calls "$CXX" tests/install/first.cc $shared
run_case 'C++ limits a call, static' test_program_limits_calls "$CXX" tests/install/first.cc $static
run_case 'every optional library links through its .pc file' test_every_library_links
if printf 'cmake version 3.31\n%s\n' "$(cmake --version | head -n 1)" | sort -CV; then
    run_case 'a CMake project limits a call, shared and static, with every optional library' \
        test_cmake_project_limits_calls
else
    echo 'ok a CMake project limits a call # SKIP it needs CMake 3.31 or later'
fi
finish_tests
