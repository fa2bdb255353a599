# Set the variables below in the environment, then: docker compose -f cluster/mlflow/compose.yaml up -d
# The port is published on this machine alone. Put a proxy with TLS before it, and name that in ALLOWED_HOSTS.
name: soundfold-mlflow

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: mlflow
      POSTGRES_PASSWORD: ${PGPASSWORD:?}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, mlflow]
      interval: 5s
      retries: 20

  mlflow:
    build: .
    restart: unless-stopped
    command: [--host, 0.0.0.0, --port, "5000", --allowed-hosts, "${ALLOWED_HOSTS:-localhost:5000,127.0.0.1:5000}"]
    depends_on:
      postgres: {condition: service_healthy}
    ports:
      - 127.0.0.1:5000:5000
    environment:
      PGHOST: postgres
      PGUSER: mlflow
      PGDATABASE: mlflow
      PGPASSWORD: ${PGPASSWORD:?}
      ARTIFACTS: ${ARTIFACTS:?}
      MLFLOW_AUTH_ADMIN_PASSWORD: ${MLFLOW_AUTH_ADMIN_PASSWORD:?}
      MLFLOW_FLASK_SERVER_SECRET_KEY: ${MLFLOW_FLASK_SERVER_SECRET_KEY:?}
      # Passed on if they are set. On AWS, an instance role needs none of them.
      AWS_ACCESS_KEY_ID:
      AWS_SECRET_ACCESS_KEY:
      AWS_ENDPOINT_URL:
      AWS_REGION:

volumes:
  postgres:
