#!/bin/sh
# embed.sh FILE... writes the C source of sen_assets, which contains those files of src/admin.
set -eu

echo '#include "admin/assets.h"'
echo 'const struct sen_asset sen_assets[] = {'
for file; do
    echo "{ \"${file#src/admin/}\", (const unsigned char[]){"
    od -An -v -tu1 "$file" | sed 's/[0-9][0-9]*/&,/g'
    echo "}, $(wc -c <"$file") },"
done
echo '{ 0 } };'
