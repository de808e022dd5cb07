#!/usr/bin/env bash
# Runs lab tests (all, or those named) with no link to this machine's network. Whatever they start ends with them.
set -euo pipefail
cd "$(dirname "$0")/../.."

[ $# -gt 0 ] || set -- 'test/lab/**/*.test.ts'
exec unshare --net --mount --pid --fork --mount-proc --kill-child \
  bash -c 'ip link set lo up && node_modules/.bin/mocha --timeout 300000 --exit "$@"; exit $?' lab "$@"
