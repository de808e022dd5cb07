#!/usr/bin/env bash
# Runs the whole-node tests, passing any arguments to mocha. Whatever they start or write ends with them.
set -euo pipefail
cd "$(dirname "$0")/../.."

folder=$(mktemp -d -t portscope-vm.XXXXXX)
trap 'rm -rf "$folder"' EXIT
unshare --mount --pid --fork --mount-proc --kill-child test/vm/build-payload.sh "$folder"
TMPDIR=$folder PORTSCOPE_VM_PAYLOAD=$folder test/lab/run.sh --timeout 600000 "$@" 'test/vm/*.test.ts'
