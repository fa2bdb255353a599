#!/usr/bin/env bash
# MLflow with logins, its runs in PostgreSQL and its artifacts in S3. Only the server holds the S3 keys.
# Every secret comes from the environment, so none shows in a command line or a log.
set -euo pipefail

: "${PGHOST:?}" "${PGUSER:?}" "${PGPASSWORD:?}" "${PGDATABASE:?}"
: "${ARTIFACTS:?a place such as s3://my-bucket/mlflow}"
: "${MLFLOW_AUTH_ADMIN_PASSWORD:?}" "${MLFLOW_FLASK_SERVER_SECRET_KEY:?}"

database="postgresql+psycopg2://$PGUSER@$PGHOST:${PGPORT:-5432}/$PGDATABASE"
MLFLOW_AUTH_CONFIG_PATH=$(mktemp)
cat >"$MLFLOW_AUTH_CONFIG_PATH" <<INI
[mlflow]
database_uri = $database
admin_username = admin
default_permission = NO_PERMISSIONS
# Hashing the password anew for each request would take longer than the request.
auth_cache_ttl_seconds = 60
INI
export MLFLOW_AUTH_CONFIG_PATH MLFLOW_DISABLE_TELEMETRY=true MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false

exec mlflow server --app-name basic-auth --backend-store-uri "$database" \
  --artifacts-destination "$ARTIFACTS" "$@"
