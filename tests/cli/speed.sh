#!/bin/sh
# speed.sh [CALLS]: times `sentinelctl replay` on generated traces, and shows its peak memory.
set -eu

calls=${1:-2000000}
temp_directory=$(mktemp -d)
trap 'rm -rf "$temp_directory"' EXIT

cat >"$temp_directory/rules.yaml" <<'END'
flow:
  - {resource: /api/0, count: 2000}
  - {resource: /api/1, count: 100, controlBehavior: pacing}
  - {resource: /api/2, count: 2, limitApp: other}
  - {resource: '/api/[0-9]{3}', regex: true, count: 20}
degrade:
  - {resource: '/api/[0-9]{1,2}', regex: true, grade: errorRatio, count: 0.3, timeWindow: 1}
param:
  - {resource: /api/0, paramIdx: 0, count: 1}
system:
  - {qps: 9000}
END

# 10,000 calls a second. The mixed trace has 2,000 resources, a few of them hot, and 200 origins.
generate_trace() {
    awk -v workload="$1" -v calls="$calls" 'BEGIN {
        srand(1)
        for (i = 0; i < calls; i++) {
            printf "{\"t\":%d,\"resource\":\"/api/", i / 10
            if (workload == "plain")
                print "0\"}"
            else if (workload == "one-off-names")
                printf "users/%d\",\"rt\":3}\n", i
            else
                printf "%d\",\"origin\":\"client-%d\",\"inbound\":true,\"args\":[\"user-%d\"]," \
                    "\"rt\":%d,\"error\":%s}\n", 2000 * rand() ^ 6, 200 * rand() ^ 3,
                    50000 * rand(), 200 * rand() ^ 2, rand() < 0.2 ? "true" : "false"
        }
    }'
}

for workload in plain mixed one-off-names; do
    generate_trace $workload >"$temp_directory/trace"
    for option in --verdicts --; do
        env time -f '%e %M' -o "$temp_directory/time" \
            "$BUILD/bin/sentinelctl" replay $option "$temp_directory/rules.yaml" "$temp_directory/trace" >/dev/null
        awk -v workload=$workload -v option=$option -v calls="$calls" '{
            printf "%-14s %-9s %9d calls/s %5d MiB\n", workload,
                option == "--" ? "summary" : "verdicts", calls / ($1 > 0 ? $1 : 0.01), $2 / 1024
        }' "$temp_directory/time"
    done
done
