#!/bin/sh
# instructions.sh PROGRAM [SCENARIO...]: prints the instructions per call of each scenario, or of
# all. The count includes the calling loop and the simulated clock. If BASELINE names a file with
# the output of an earlier run, each line also shows the change from it.
set -eu

program=$1
shift
profile=$(mktemp)
trap 'rm -f "$profile"' EXIT

scenarios=${*:-$("$program")}
for scenario in $scenarios; do
    call_count=$(valgrind --quiet --tool=callgrind --callgrind-out-file="$profile" \
        --toggle-collect='make_counted_calls*' "$program" "$scenario")
    awk -v scenario="$scenario" -v call_count="$call_count" -v profile="$profile" '
        FILENAME != profile && $1 == scenario { baseline = $2 }
        FILENAME == profile && $1 == "totals:" { per_call = $2 / call_count }
        END {
            printf "%-16s %8.1f", scenario, per_call
            if (baseline)
                printf " %+6.1f%%", 100 * (per_call / baseline - 1)
            print ""
        }' "${BASELINE:-/dev/null}" "$profile"
done
