#!/bin/bash
# The demo reports every request of its ten seconds, and its breaker opens and then closes.
set -euo pipefail

examples/http/demo.sh "$BUILD/examples/http-service" examples/http/rules.yaml | awk '
    { print }
    $2 != "up" && $2 != "down" { next }
    $3 >= 20 && $3 + $4 == 50 && $5 + $6 + $7 == 10 && $8 + $9 == 10 { complete_rows++ }
    /closed -> open/ { opened = 1 }
    { state = $NF }
    END { exit !(complete_rows == 10 && opened && state == "closed") }'
echo "ok the demo opens and closes its breaker"
