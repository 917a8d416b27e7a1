#!/bin/sh
# Runs the Criterion suites beside it, and prints the totals. Its arguments go to each suite, as in:
#     run.sh --filter 'lists/*'
here=$(dirname "$0")
results=$(mktemp -d)
trap 'rm -rf "$results"' EXIT
status=0
for suite in ${PRETUNE_TEST_SUITES:-unit integration gpu}; do
    echo "== $suite"
    "$here/$suite" --jobs "${PRETUNE_TEST_JOBS:-2}" --tap="$results/$suite" "$@" || status=1
    grep 'SKIP needs' "$results/$suite" | sed 's/^ok - /skipped: /; s/ *# SKIP/:/'
done
awk '/^ok.*# SKIP/ { skipped++; next } /^ok/ { passed++ } /^not ok/ { failed++ }
     END { printf "%d passed, %d failed, %d skipped\n", passed, failed, skipped; exit !(passed > 0) }' \
    "$results"/* || status=1
exit $status
