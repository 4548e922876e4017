# shellcheck shell=sh
# Sourced by shell tests: a temporary directory, and test cases that print one TAP line each.

temp_dir=$(mktemp -d)
trap 'rm -rf "$temp_dir"' EXIT
failure_count=0

# run_case DESCRIPTION COMMAND...: runs COMMAND under `set -e`, and prints its output on failure.
run_case() {
    description=$1
    shift
    (
        set -e
        "$@"
    ) >"$temp_dir/output" 2>&1
    # As the condition of an `if`, the subshell would ignore its `set -e`.
    status=$?
    if [ $status -eq 0 ]; then
        echo "ok $description"
    else
        echo "not ok $description"
        head -n 40 "$temp_dir/output" | sed 's/^/    /'
        failure_count=$((failure_count + 1))
    fi
}

# Returns the exit status of the test script.
finish_tests() {
    [ $failure_count -eq 0 ]
}
