#!/usr/bin/env bash
# fade.sh HOST RATE:SECONDS...
# Has the kernel limit what this container sends on the interface that leads to HOST. It goes through the rates again
# and again, until it is stopped. A rate is as `tc` takes it, such as 20mbit.
set -euo pipefail
host=$1
shift

for step in "${@:-}"; do
    if [[ ! $step =~ ^[1-9][0-9]*[kmg]bit:[1-9][0-9]*$ ]]; then
        echo "error: write each step as RATE:SECONDS, such as 500kbit:10; got '$step'" >&2
        exit 2
    fi
done

address=$(getent ahostsv4 "$host" | awk 'NR == 1 { print $1 }')
device=$(ip -oneline route get "$address" | sed -E 's/.* dev ([^ ]+).*/\1/')
trap 'tc qdisc del dev "$device" root; exit 0' INT TERM

while true; do
    for step in "$@"; do
        tc qdisc replace dev "$device" root tbf rate "${step%:*}" burst 4kb limit 64kb
        echo "The uplink has ${step%:*}/s for ${step#*:} s."
        sleep "${step#*:}" &
        wait $! # Unlike a sleep in the foreground, this ends at a signal.
    done
done
