#!/bin/sh
# Installs the build, and uses it as an external program would.
# shellcheck disable=SC2046,SC2086 # compiler flags are meant to be split into words
set -u
. tests/support/tap.sh

prefix="$temp_dir/opt/sentinel"
stage="$temp_dir/stage dir"
export PKG_CONFIG_PATH="$prefix/lib/pkgconfig${PKG_CONFIG_PATH:+:$PKG_CONFIG_PATH}"
warning_flags='-Wall -Wextra -Wpedantic -Wconversion -Werror'

# -o prevents a rebuild, because other tests are running from this build.
make_target() {
    make -s -o all BUILD="$BUILD" LDCONFIG=true "$@"
}

list_libraries() {
    for file in "$prefix"/lib/pkgconfig/*.pc; do
        basename "$file" .pc
    done
}

installs_the_documented_files() {
    (umask 077 && make_target install PREFIX="$prefix")
    cd "$prefix"
    ls lib/libsentinel.a lib/libsentinel.so lib/pkgconfig/sentinel.pc bin/sentinelctl \
        include/sentinel/sentinel.h
    [ -z "$(find . ! -perm -444)" ]
}

libraries_have_sonames() {
    for name in $(list_libraries); do
        soname=$(objdump -p "$prefix/lib/lib$name.so" | sed -n 's/ *SONAME *//p')
        [ "$soname" != "lib$name.so" ]
        [ -f "$prefix/lib/$soname" ]
    done
}

programs_run_from_the_prefix() {
    version=$(pkg-config --modversion sentinel)
    for program in "$prefix"/bin/*; do
        "$program" --version >"$temp_dir/version"
        grep -F "$version" "$temp_dir/version"
    done
}

only_sen_symbols_are_visible() {
    nm -D --defined-only "$prefix"/lib/*.so >"$temp_dir/symbols"
    nm -g --defined-only "$prefix"/lib/*.a >>"$temp_dir/symbols"
    grep -q ' T sen_entry' "$temp_dir/symbols"
    # Type A is the version node.
    awk 'NF == 3 && $2 != "A" && $3 !~ /^sen_/ { print; bad = 1 } END { exit bad }' \
        "$temp_dir/symbols"
}

archives_define_each_symbol_once() {
    nm -g --defined-only "$prefix"/lib/*.a >"$temp_dir/symbols"
    # The linker merges the HTTP client's weak definitions, which two libraries contain.
    awk 'NF == 3 && !($2 == "W" && $3 ~ /^sen_http_/) && seen[$3]++ { print; bad = 1 }
        END { exit bad }' "$temp_dir/symbols"
}

core_exports_only_what_headers_declare() {
    cat "$prefix"/include/sentinel/* >"$temp_dir/headers"
    nm -D --defined-only "$prefix/lib/libsentinel.so" | awk '$2 != "A" { print $3 }' |
        sed 's/@.*//' | sort >"$temp_dir/exported"
    grep -o 'sen_[a-z0-9_]*' "$temp_dir/headers" | sort -u |
        comm -13 - "$temp_dir/exported" >"$temp_dir/undeclared"
    diff /dev/null "$temp_dir/undeclared"
}

# headers_compile_alone COMPILER LANGUAGE STANDARD
headers_compile_alone() {
    for header in "$prefix"/include/sentinel/*.h; do
        echo "#include <sentinel/${header##*/}>" |
            $1 -x "$2" -std="$3" $warning_flags $(pkg-config --cflags sentinel) -fsyntax-only -
    done
}

manuals_name_every_option() {
    for program in "$prefix"/bin/*; do
        sed 's/\\-/-/g' "$prefix/share/man/man1/${program##*/}.1" >"$temp_dir/manual"
        "$program" --help >"$temp_dir/help"
        commands=$(sed -n '/^Commands:/,/^$/s/^  \([a-z]*\).*/\1/p' "$temp_dir/help")
        for command in $commands; do
            grep -x ".SS $command" "$temp_dir/manual"
            "$program" "$command" --help >>"$temp_dir/help"
        done
        grep -o -e '--[a-z][a-z-]*' "$temp_dir/manual" | sort -u >"$temp_dir/described"
        grep -o -e '--[a-z][a-z-]*' "$temp_dir/help" | sort -u |
            comm -23 - "$temp_dir/described" | diff /dev/null -
    done
}

destdir_stages_without_leaking_into_paths() {
    make_target install DESTDIR="$stage" PREFIX=/usr LIBDIR=/usr/lib64
    [ -x "$stage/usr/bin/sentinelctl" ]
    [ -f "$stage/usr/lib64/libsentinel.so" ]
    PKG_CONFIG_PATH="$stage/usr/lib64/pkgconfig"
    [ "$(pkg-config --variable=libdir sentinel)" = /usr/lib64 ]
}

uninstall_leaves_no_file() {
    make_target uninstall PREFIX="$prefix"
    find "$prefix" ! -type d -o -path "$prefix/*sentinel*" | diff /dev/null -
}

run_case 'install creates the documented files, readable by all' installs_the_documented_files
run_case 'libraries have sonames' libraries_have_sonames
run_case 'programs run from the prefix' programs_run_from_the_prefix
run_case 'only sen_ symbols are visible' only_sen_symbols_are_visible
run_case 'the static libraries define each symbol once' archives_define_each_symbol_once
run_case 'the core exports only what the headers declare' core_exports_only_what_headers_declare
run_case 'each header compiles alone as C11' headers_compile_alone "$CC" c c11
run_case 'each header compiles alone as C++11' headers_compile_alone "$CXX" c++ c++11
run_case 'the manual pages name every command and option' manuals_name_every_option
tests/install/use.sh "$prefix" || failure_count=$((failure_count + 1))
run_case 'DESTDIR stages the files and appears in none' destdir_stages_without_leaking_into_paths
run_case 'uninstall leaves no file' uninstall_leaves_no_file
finish_tests
