#!/usr/bin/env bash
# On an X display: types into the egui example, checks its answer, and checks that it then uses no processor time.
set -euo pipefail
log=$(mktemp)
"$1" >"$log" &
finder=$!
trap 'kill $finder; rm "$log"' EXIT

expect() {
    timeout 120 bash -c 'until grep -qF "$0" "$1"; do sleep 0.2; done' "$1" "$log" || { echo "expected $1, but: $(cat "$log")" && exit 1; }
}

ticks() {
    awk '{ print $14 + $15 }' "/proc/$finder/stat"
}

expect '"" is in 2000000 lines'
xdotool search --name Finder windowfocus --sync
sleep 1
xdotool type --delay 20 'quiet otter'
expect '"quiet otter" is in 20000 lines'
# Each key restarts the search, so those of the shorter queries cannot all have finished.
[ "$(wc -l <"$log")" -lt 12 ] || { echo "no search was cut short: $(cat "$log")" && exit 1; }

sleep 3
before=$(ticks)
sleep 3
used=$(($(ticks) - before))
[ "$used" -le 1 ] || { echo "it used $used clock ticks while it was idle" && exit 1; }
echo "it found the lines, and used $used clock ticks in 3 idle seconds"
