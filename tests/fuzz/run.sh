#!/bin/sh
# run.sh TARGET SECONDS: seeds a fuzz target from the project's own files, and runs it.
set -eu
target=$1
work_directory=$BUILD/corpus/$target
seeds=$work_directory/seeds
mkdir -p "$seeds" "$work_directory/found"

# Each seed is named after its whole path, because base names repeat.
copy_seeds() {
    for file; do
        cp "$file" "$seeds/$(echo "$file" | tr / -)"
    done
}

seed_traces() {
    for case in tests/conformance/*/*/; do
        {
            printf '{"t":0,"rules":%s}\n' "$(tr -d ' \n' <"$case/rules.json")"
            head -n 15 "$case/trace.jsonl"
        } >"$seeds/$(basename "$case")"
    done
}

seed_requests() {
    sed 's/^Host: .*/&\nPeer: 127.0.0.9/' tests/admin/dashboard/requests.http |
        cat - tests/fuzz/seeds/requests.http |
        csplit --quiet --suppress-matched --prefix="$seeds/" - '/^###/' '{*}'
}

seed_shared_memory() {
    for flags in 0 1 2 3; do
        printf '%s%s' "$flags" 'nine edits or so, of twelve bytes each, all over the file' \
            >"$seeds/$flags"
    done
}

# In the step format of tests/fuzz/grpc_client.h: a rate limit call, in one frame and in several,
# then a health check, a watch that is reset, and reflection.
seed_grpc() {
    printf '\0\1\0\2\35\0\0\0\0\30\n\4shop\22\20\n\16\n\4path\22\6/a/b/c' >"$seeds/call"
    printf '\0\1\1\1\3\0\0\0\2\41\0\37\n\4shop\22\25\n\t\n\4user\22\1a%b' \
        '\022\004\010\005\020\002\032\002\010\002\030\002' >"$seeds/pieces"
    printf '\0\1\2\2\5\0\0\0\0\0\0\1\3\2\5\0\0\0\0\0\3\6\3\0\0\0\0\10' >"$seeds/health"
    printf '\0\1\4\1\7\0\0\0\0\2:\0\2\34\0\0\0\0\27"\25grpc.health.v1.Health' >"$seeds/list"
}

case $target in
json) copy_seeds tests/rules/files/*.json tests/conformance/*/*/rules.json ;;
yaml) copy_seeds tests/rules/files/*.yaml tests/admin/dashboard/*.yaml examples/*/*.yaml \
    tests/conformance/extended/*/rules.json ;;
traces) seed_traces ;;
requests) seed_requests ;;
grpc) seed_grpc ;;
rls_configs) copy_seeds tests/rls/*.yaml tests/fuzz/seeds/rls_configs/* ;;
shared_memory) seed_shared_memory ;;
nacos) copy_seeds tests/fuzz/seeds/nacos/* ;;
esac

export UBSAN_OPTIONS=print_stacktrace=1
log=$work_directory/log
if "$BUILD/fuzz/$target" -max_total_time="$2" -max_len=4096 -timeout=120 -close_fd_mask=3 \
    -print_final_stats=1 -artifact_prefix="$work_directory/" "$work_directory/found" "$seeds" >"$log" 2>&1; then
    echo "ok   fuzz/$target: $(sed -n 's/^stat::number_of_executed_units: *//p' "$log") inputs"
else
    grep -Ev '^(#[0-9]|INFO|stat::|0x|Base64)' "$log"
    echo "FAIL fuzz/$target"
    exit 1
fi
