#!/usr/bin/env bash
# Compare a finished PUDL build with its baselines, save the reports with it, and deploy them.
# Exits with the code of the first step that failed. docs/cluster.md lists the variables.
set -euo pipefail

: "${PUDL_GCS_OUTPUT:?must name the build, as in gs://builds.catalyst.coop/<build ID>}"
if [[ -n ${DEPLOYMENT_ENVIRONMENT:-} ]]; then
    : "${GIT_TAG:?must be set in order to deploy}"
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

if [[ -z ${DAGSTER_HOME:-} ]]; then
    export DAGSTER_HOME=$work
    printf 'telemetry:\n  enabled: false\n' >"$work/dagster.yaml"
fi

export PUDL_OUTPUT=${PUDL_OUTPUT:-$work/output}
export PUDL_DIFF_REPORT_ROOT=$PUDL_OUTPUT/pudl_diff
export PUDL_DIFF_RUN=${PUDL_DIFF_RUN:-true}
if [[ ! -d $PUDL_OUTPUT/parquet || -z $(ls -A "$PUDL_OUTPUT/parquet") ]]; then
    export PUDL_DIFF_RIGHT_ROOT=${PUDL_GCS_OUTPUT%/}/parquet
fi

status=0
child=
# Batch stops a job with SIGTERM, which bash would defer until a foreground step had ended.
trap 'status=143; [[ -z $child ]] || kill -TERM "$child" 2>/dev/null || true' TERM INT

step() {
    local code=0
    "$@" &
    child=$!
    wait "$child" || code=$?
    while kill -0 "$child" 2>/dev/null; do # a signal ended the wait, not the step
        wait "$child" || true
    done
    child=
    ((status != 0)) || status=$code
}

step dagster job execute --module-name pudl_diff.definitions --job pudl_diff_nightly
step python -m pudl_diff.cli.save_reports "$PUDL_OUTPUT" "$PUDL_GCS_OUTPUT"

if [[ $status == 0 && -n ${DEPLOYMENT_ENVIRONMENT:-} ]]; then
    # A release is compared during the deploy, so a complete local build saves a download.
    build=$PUDL_GCS_OUTPUT
    if [[ -f $PUDL_OUTPUT/success && -z ${PUDL_DIFF_RIGHT_ROOT:-} ]]; then
        build=$PUDL_OUTPUT
    fi
    step pudl_diff_deploy --environment "$DEPLOYMENT_ENVIRONMENT" --outputs "$build" -- "$GIT_TAG"
fi
exit "$status"
