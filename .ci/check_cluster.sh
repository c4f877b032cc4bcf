#!/usr/bin/env bash
# Runs the cluster example as two processes, on a server of its own: check_cluster.sh PROGRAM
set -euo pipefail
log=$(mktemp)
nats-server -a 127.0.0.1 -p -1 -l "$log" &
trap 'kill $!; rm "$log"' EXIT
timeout 30 sh -c "until grep -q 'Server is ready' '$log'; do sleep 0.1; done"
timeout 60 "$1" "nats://$(grep -o -m1 '127.0.0.1:[0-9]*' "$log")" | grep 'in its second life'
