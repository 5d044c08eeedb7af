#!/bin/sh
# A tour of the command as released in 0.1. Run it in an empty folder; it prints tour.txt.
# It shows only what scripts may rely on: records, positions, JSON keys and exit statuses.
set -eu

# Usage: keys 'KEY...' ARGUMENT... Prints these keys of the command's JSON, wherever they are in it.
keys() {
    names=$1 && shift
    json=$(firmlog "$@" --json)
    printf '%s:' "$*"
    for name in $names; do printf ' %s' "$(printf %s "$json" | grep -o "\"$name\":[^,}]*" | head -n 1)"; done
    echo
}

status_of() {
    status=0
    firmlog "$@" </dev/null >/dev/null 2>&1 || status=$?
    echo "$*: exit $status"
}

printf 'a\nb\nc\n' | firmlog append log --segment-bytes 1MiB --print-positions
echo '{"data":"d","timestamp_ns":1772366400000000000}' | firmlog append log --format json
printf '\0\0\0\1e' | firmlog append log --format length-prefixed
printf 'f\ng\nh\ni\nj\n' >input
firmlog append log input --io sync
firmlog read log --from 1 --count 2
firmlog read log --since '90 min ago' --format raw && echo
firmlog read log --from 3 --count 1 --format json | grep -o '"timestamp_ns":[0-9]*'

status_of consumer create log billing --hold
firmlog read log --consumer billing --count 1
firmlog read log --consumer billing --count 1
keys 'name position hold' consumer list log
status_of consumer create log mailers --group --start 7
status_of consumer pending log mailers
status_of consumer delete log mailers

keys 'earliest_position removed_records limited_by' trim log --before 3 --exact
status_of consumer hold log billing off
keys 'max_records exact' retention set log --interval manual --max-records 6 --max-age 30d --exact
keys 'dry_run removed_records' retention apply log --dry-run
keys earliest_position retention apply log
status_of retention clear log
status_of read log --from 1
status_of status log --check
status_of consumer seek log billing earliest
status_of status log --check --max-lag 1h

status_of archive set log vault
keys limited_by trim log --max-records 0 --exact
keys archived_position archive log
echo k | firmlog append log --wait-archived --print-positions
keys earliest_position trim log --max-bytes 5 --exact
firmlog read log --archive --from 4 --format raw && echo
keys ok archive verify vault
keys removed_objects archive prune vault --max-age 1d
keys 'earliest_position next_position' restore vault drill --before 10
firmlog read drill --format raw && echo

keys ok scrub log
status_of repair log --from-archive
keys 'earliest_position next_position records archived_position' status log
firmlog status log --prometheus | sed -n 's/^\(firmlog_next_position\){.*}/\1/p'

status_of read log --from 12
status_of trim log
status_of read missing
status_of restore vault drill
keys took_over restore vault heir --take-over
echo l | firmlog append heir --wait-archived --print-positions
status_of archive log
