#!/bin/sh
# generate.sh OUTPUT_DIRECTORY INCLUDE_DIRECTORY: generates the C code of the messages, and the
# descriptors that reflection serves. INCLUDE_DIRECTORY contains google/protobuf/*.proto.
set -eu
output=$1
well_known=$2/google/protobuf
sources=$(dirname "$0")
mkdir -p "$output"

protoc -I"$sources" -I"$2" --include_imports --descriptor_set_out="$output/services.pb" \
    rls_v3.proto rls_v2.proto health.proto reflection_v1.proto reflection_v1alpha.proto
od -An -v -tu1 "$output/services.pb" | sed 's/[0-9]\{1,\}/&,/g' >"$output/services.inc"

# For C, all messages go in one package, and strings become bytes: protobuf-c ends a string at a NUL.
{
    echo 'syntax = "proto3"; package sen;'
    sed -E -e '/^(syntax|package|import|option) /d' -e '/^service /,/^}/d' \
        -e 's/google\.protobuf\.//' -e 's/^( *(repeated )?)string /\1bytes /' \
        "$well_known/duration.proto" "$well_known/struct.proto" "$well_known/wrappers.proto" \
        "$sources/rls_v3.proto" "$sources/health.proto" "$sources/reflection_v1.proto" "$sources/outline.proto"
} >"$output/messages.proto"
protoc -I"$output" --c_out="$output" messages.proto
