#!/bin/sh
# Which make goals install packages, tested with stubs for apt-get, dpkg-query, id and sudo.
set -u
. tests/support/tap.sh

# A copy of the build with one component, which is built once its package is installed.
project=$temp_dir/project
mkdir -p "$project/mk" "$temp_dir/bin"
cp -R Makefile scripts include "$project"
cp mk/install.mk mk/lint.mk mk/packages.mk mk/tools.mk "$project/mk"
cat >"$project/mk/part.mk" <<'END'
PACKAGES_demo += libpart-dev
PACKAGES_interop += heavy
demo:
	@echo part: $(if $(wildcard installed),built,absent)
END

write_stub() {
    printf '#!/bin/sh\n%s\n' "$2" >"$temp_dir/bin/$1"
    chmod +x "$temp_dir/bin/$1"
}
# shellcheck disable=SC2016 # the stubs expand their own arguments
{
    write_stub dpkg-query 'for name; do [ "$name" = libpart-dev ] || echo "installed $name"; done'
    write_stub apt-get 'case $* in *install*) [ -z "${BROKEN-}" ] && echo "$*" >installed ;; esac'
    write_stub id 'echo "${FAKE_UID-0}"'
    write_stub sudo 'touch sudo-used && exec "$@"'
}
PATH=$temp_dir/bin:$PATH
unset BUILD

run_in_project() {
    cd "$project"
    rm -f installed sudo-used
    "$@"
}

installs_what_is_missing_then_builds() {
    make demo >out
    grep 'Installing.*: libpart-dev$' out
    grep 'part: built' out
    grep 'recommends libpart-dev$' installed
    [ ! -e sudo-used ]
}

uses_sudo_unless_root() {
    FAKE_UID=1000 make demo
    [ -e sudo-used ]
}

stops_with_instructions_if_apt_fails() {
    BROKEN=1 make demo >out 2>&1 && return 1
    grep 'apt-get install libpart-dev' out
}

installs_nothing() {
    make "$@" >out 2>&1 || true
    [ ! -e installed ]
}

names_a_missing_dependency() {
    PKG_CONFIG_PATH='' PKG_CONFIG_LIBDIR=/nonexistent make required-packages >out 2>&1 && return 1
    grep 'cannot be built without: jansson' out
    grep 'apt-get install.*libjansson-dev' out
}

names_an_old_compiler_once() {
    write_stub old-cc 'echo "unrecognized command-line option" >&2; exit 1'
    mkdir -p src/core
    touch src/core/one.c src/core/two.c
    make -k -j2 CC=old-cc >out 2>&1 && return 1
    [ "$(grep -c "needs a C23 compiler, and 'old-cc'" out)" = 1 ]
    ! grep unrecognized out
}

run_case 'a goal installs its missing packages, then uses them' \
    run_in_project installs_what_is_missing_then_builds
run_case 'sudo is used unless make runs as root' run_in_project uses_sudo_unless_root
run_case 'a failed installation stops with instructions' \
    run_in_project stops_with_instructions_if_apt_fails
run_case 'a dry run installs nothing' run_in_project installs_nothing -n demo
run_case 'make and make install install nothing' \
    run_in_project installs_nothing all install PREFIX=usr
run_case 'a missing dependency is named' run_in_project names_a_missing_dependency
run_case 'a compiler without C23 gets one message' run_in_project names_an_old_compiler_once
finish_tests
