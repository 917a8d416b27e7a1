#!/bin/sh
# Runs the tests that use the real libraries against the wheels that `setup.sh --newest` has fetched.
# The programs are those of the usual build, as an installed pretune meets a newer cuDNN.
# Usage: test-newest.sh BUILD
set -eu
build=$1
newest=$(cd "$(dirname "$0")/.." && pwd)/.vendor/newest

SUITES='lt_query|attention|callers|choices|containers|cudnn_logs|explain|first_runs|hits|kernel_caches|libraries'
SUITES="$SUITES|lock_files|preload|preload_bans|preload_faults|profile|run|types|users|workers"

unset PRETUNE_TEST_LIBS
status=0
for environment in "$newest/cu13" "$newest/cu12"; do
    echo "==== $("$environment/bin/python" -m pip freeze | paste -s -d ' ')"
    VIRTUAL_ENV=$environment PRETUNE_TEST_SUITES='unit integration' \
        "$build/tests/run.sh" --filter "@($SUITES)/*" || status=1
done
exit $status
