#!/usr/bin/env bash
# Checks the pipeline example against `sha256sum`, and that a bad file fails only its ancestors: check_pipeline.sh PROGRAM
set -euo pipefail
program=$(realpath "$1")
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
cd "$scratch"
mkdir -p "tree/good one/empty" tree/bad
head -c 300000 /dev/urandom >"tree/good one/file"

"$program" tree >whole 2>/dev/null
grep -qF "$(sha256sum "tree/good one/file")" whole
[ "$(wc -l <whole)" = 5 ]

# Even root cannot read this one.
ln -s nowhere tree/bad/file
! "$program" tree >partial 2>errors || exit 1
grep -F 'tree/bad/file' errors
diff partial <(grep 'good one' whole)
