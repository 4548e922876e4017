#!/bin/bash
# Starts the HTTP service, sends it a burst of requests each second for ten seconds, and stops it.
# With STAY set, it continues until Ctrl-C. Usage: demo.sh HTTP-SERVICE RULES
set -euo pipefail

# Edits in the console modify a temporary copy of the rule file.
temp_directory=$(mktemp -d)
rules=$temp_directory/${2##*/}
cp "$2" "$rules"
token=$(od -An -N12 -tx1 /dev/urandom | tr -d ' ')

exec 3< <(SENTINEL_ADMIN_TOKEN=$token exec "$1" "$rules" 0 0)
service=$!
trap 'rm -r "$temp_directory"; kill "$service" 2>/dev/null && wait "$service" 2>/dev/null' EXIT
read -r _ _ address <&3
read -r _ _ console <&3

# send_requests COUNT METHOD PATH: prints the body and the status of each reply, on separate lines.
send_requests() {
    curl -q --silent --show-error --noproxy '*' --max-time 10 --write-out '%{http_code}\n' \
        --request "$2" "http://$address$3?[1-$1]"
}

# count_matches PATTERN TEXT: prints the number of lines of TEXT that match PATTERN.
count_matches() {
    grep -c -- "$1" <<<"$2" || true
}

print_row() {
    printf '%6s  %-9s  %6s %6s   %6s %6s %6s   %6s %6s   %s\n' "$@"
}

echo "The service listens on $address with these rules:"
echo
sed 's/^/    /' "$2"
echo
echo "Console: $console#token=$token"
if [[ -n ${STAY-} ]]; then
    echo "Change the rules there, or in $rules. Ctrl-C stops the demo."
else
    echo "It stops after ten seconds; \`make demo STAY=1\` keeps it running."
fi
echo
printf '%19s%-16s%-23s%s\n' '' '   50 /orders' '         10 /reserve' '    10 /stock'
print_row second warehouse 200 429 200 502 503 fresh cached breaker

for ((second = 1; second <= 10 || ${STAY:+1}0; second++)); do
    warehouse=up
    if ((second % 20 >= 3 && second % 20 <= 6)); then
        warehouse=down
    fi
    send_requests 1 POST "/warehouse/$warehouse" >/dev/null
    orders=$(send_requests 50 GET /orders)
    reserve=$(send_requests 10 POST /reserve)
    stock=$(send_requests 10 GET /stock)

    changes=
    while read -r -t 0 <&3 && read -r _ _ previous _ state <&3; do
        changes="${changes:-$previous} -> $state"
    done
    print_row "$second" "$warehouse" \
        "$(count_matches ^200 "$orders")" "$(count_matches ^429 "$orders")" \
        "$(count_matches ^200 "$reserve")" "$(count_matches ^502 "$reserve")" \
        "$(count_matches ^503 "$reserve")" \
        "$(count_matches 'stock$' "$stock")" "$(count_matches cached "$stock")" \
        "${changes:-${state:-closed}}"
    sleep 1
done
