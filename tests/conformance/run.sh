#!/bin/sh
# run.sh SUITE: replays each case of SUITE, and compares the output with its verdicts.txt.
set -u
. tests/support/tap.sh

compare_verdicts() {
    ${EMULATOR-} "$BUILD/bin/sentinelctl" replay --verdicts "$1/rules.json" "$1/trace.jsonl" \
        >"$temp_dir/verdicts"
    diff --unchanged-line-format= --old-line-format='call %dn: expected %L' \
        --new-line-format='call %dn: got %L' "$1/verdicts.txt" "$temp_dir/verdicts"
}

for case in "tests/conformance/$1"/*; do
    run_case "${case##*/}" compare_verdicts "$case"
done
finish_tests
