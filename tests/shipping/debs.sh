#!/bin/sh
# debs.sh DIRECTORY VERSION BUILD-PACKAGE...: installs and uses the packages in a fresh Debian root,
# where an undeclared dependency is absent.
set -u
. tests/support/tap.sh
. tests/shipping/root.sh

debs=$1
version=$2
shift 2
architecture=$(dpkg --print-architecture)

# install_built_packages PATTERN...
install_built_packages() {
    for pattern; do
        shift
        # shellcheck disable=SC2231 # the pattern is meant to match
        for file in "$root"/debs/${pattern}_*.deb; do
            set -- "$@" "${file#"$root"}"
        done
    done
    install_in_root "$@"
}

build_depends_on() {
    for package; do
        case $package in
        gcc | libc6-dev | pkg-config) ;; # in build-essential and pkgconf
        *) sed '/^$/q' debian/control | grep -qx " $package," || echo "$package" ;;
        esac
    done | diff /dev/null -
}

prepare_root() {
    # The packages depend on the libraries of the release that built them.
    make_root "$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)"
    mkdir -p "$root/debs" "$root/project/tests"
    cp "$debs"/*.deb "$root/debs"
    cp -R examples "$root/project"
    cp -R tests/support tests/install "$root/project/tests"
}

program_runs_alone() {
    install_built_packages "$1"
    run_in_root "$1" --version >"$temp_dir/version"
    grep -F "$version" "$temp_dir/version"
    [ -f "$root/usr/share/man/man1/$1.1.gz" ]
}

core_has_no_optional_dependency() {
    dpkg-deb --field "$debs"/libsentinel1_*.deb Depends >"$temp_dir/depends"
    grep libjansson "$temp_dir/depends"
    ! grep -E 'curl|hiredis|microhttpd|sqlite|ssl|-dev' "$temp_dir/depends"
}

development_files_install() {
    install_built_packages 'libsentinel*1' libsentinel-dev
    install_in_root gcc g++ pkgconf cmake make
}

purge_leaves_nothing() {
    run_in_root apt-get purge -qq -y '^libsentinel' '^sentinel'
    find "$root/usr" "$root/etc" -name 'libsentinel*' -o -name 'sentinel*' | diff /dev/null -
}

run_case "the packages have the headers' version" \
    ls "$debs/libsentinel1_${version}_$architecture.deb"
run_case 'Build-Depends lists every package that the Makefile requires' build_depends_on "$@"
run_case 'lintian reports nothing' lintian --fail-on error,warning "$debs"/*.changes
run_case 'the core needs none of the heavy dependencies' core_has_no_optional_dependency
if [ "$(id -u)" != 0 ]; then
    echo 'ok the packages install # SKIP only root can make a Debian root'
    finish_tests
    exit
fi
run_case 'a fresh root is made' prepare_root
run_case 'sentinelctl installs and runs alone' program_runs_alone sentinelctl
run_case 'sentinel-rls installs and runs' program_runs_alone sentinel-rls
run_case 'the development files install' development_files_install
run_in_root env -C /project CC=cc CXX=c++ tests/install/use.sh ||
    failure_count=$((failure_count + 1))
run_case 'purging the packages leaves nothing' purge_leaves_nothing
finish_tests
