#!/usr/bin/env bash
# Checks the diff example against `patch`: check_diff.sh PROGRAM
set -euo pipefail
program=$(realpath "$1")
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
cp src/kernel/mod.rs "$scratch/source"
cd "$scratch"

exits_with() {
    local status=0
    "$program" "${@:2}" >changes 2>log || status=$?
    [ "$status" = "$1" ] || { echo "diff ${*:2}: exit code $status, not $1" && cat log && exit 1; }
}

sed '/^use/d; s/fiber/task/; 40i inserted' source >edited
sed 's/$/\r/' source >crlf
sed 's/$/\r/' edited >edited-crlf
head -c -1 edited >"no last newline"
printf '\xef\xbb\xbfcaf\xe9\n\n\0\n\r' >not-utf-8
: >empty
files=(source edited crlf edited-crlf "no last newline" not-utf-8 empty)

for old in "${files[@]}"; do
    for new in "${files[@]}"; do
        if [ "$old" = "$new" ]; then
            exits_with 0 "$old" "$new"
            [ ! -s changes ]
        else
            exits_with 1 "$old" "$new"
            patch --binary --silent --output patched "$old" changes
            cmp patched "$new"
        fi
    done
done
exits_with 2 source missing
exits_with 2 source
exits_with 1
tail -n 1 log | grep -E '^[0-9]+ frames, [0-9]+ missed'
