#!/usr/bin/env bash
# Runs lab tests (all, or those named) with no link to this machine's network. Whatever they start ends with them.
set -euo pipefail
cd "$(dirname "$0")/../.."

if [ $# -gt 0 ]; then
  exec unshare --net --mount --pid --fork --mount-proc --kill-child \
    bash -c 'ip link set lo up && node_modules/.bin/mocha --timeout 300000 --exit "$@"; exit $?' lab "$@"
fi

# The tests mostly wait for packets and servers, so two halves run side by side.
half='test/lab/{firewall,kubernetes,monitoring,netfilter,rules}/**/*.test.ts'
log=$(mktemp -t portscope-lab.XXXXXX)
trap 'rm -f "$log"' EXIT
status=0
test/lab/run.sh "$half" >"$log" 2>&1 &
test/lab/run.sh --ignore "$half" 'test/lab/**/*.test.ts' || status=$?
wait $! || status=$?
cat "$log"
exit "$status"
