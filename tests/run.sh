#!/bin/sh
# Runs the suites beside it, and prints the totals. Its arguments go to each of Criterion's, and leave
# the Python suite out, as in:
#     run.sh --filter 'lists/*'
here=$(dirname "$0")
results=$(mktemp -d)
trap 'rm -rf "$results"' EXIT
status=0
python=$(command -v "$here/../python-environment/bin/python" || command -v python3)
for suite in ${PRETUNE_TEST_SUITES:-unit integration $([ $# -gt 0 ] || echo python) gpu}; do
    echo "== $suite"
    if [ "$suite" != python ]; then
        "$here/$suite" --jobs "${PRETUNE_TEST_JOBS:-2}" --tap="$results/$suite" "$@" || status=1
    elif [ -n "$python" ]; then
        "$python" -B "$here/tap.py" "$results/$suite" || status=1
    else
        echo 'ok - python # SKIP needs python3' >"$results/$suite"
    fi
    grep 'SKIP needs' "$results/$suite" | sed 's/^ok - /skipped: /; s/ *# SKIP/:/'
done
awk '/^ok.*# SKIP/ { skipped++; next } /^ok/ { passed++ } /^not ok/ { failed++ }
     END { printf "%d passed, %d failed, %d skipped\n", passed, failed, skipped; exit !(passed > 0) }' \
    "$results"/* || status=1
exit $status
