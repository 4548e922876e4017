#!/bin/sh
# The hot reload and custom source examples behave as their comments describe.
set -eu

directory=$(mktemp -d)
pid=
trap '[ -z "$pid" ] || kill "$pid"; rm -rf "$directory"' EXIT

wait_for_output() {
    for _ in $(seq 600); do
        grep -q "$1" "$directory/out" && return
        sleep 0.1
    done
    echo "never printed: $1"
    cat "$directory/out"
    exit 1
}

echo 'flow: [{resource: orders, count: 1000}]' >"$directory/rules.yaml"
: >"$directory/out"
"$BUILD/examples/hot-reload" "$directory/rules.yaml" >"$directory/out" &
pid=$!
wait_for_output '^100 of 100 passed; the source is ok'
echo 'flow: [{resource: orders, count: 0}]' >"$directory/rules.yaml"
wait_for_output '^0 of 100 passed; the source is ok'
echo 'flow: [' >"$directory/rules.yaml"
wait_for_output '^0 of 100 passed; the source is failing'
echo 'ok hot-reload watches its file, and keeps the last valid rules'

printf '%s\n' '[{"resource": "orders", "count": 5}]' '[{"resource": "orders", "count": -5}]' |
    "$BUILD/examples/custom-source" >"$directory/out"
wait_for_output 'active rules: 1'
wait_for_output 'count: must be'
echo 'ok custom-source loads a line, and reports an invalid one'
