FROM python:3.14-slim-bookworm

RUN pip install --no-cache-dir 'mlflow[auth]==3.19.0' 'boto3==1.*' 'psycopg2-binary==2.*' \
    && useradd --create-home --uid 1000 mlflow
COPY serve.sh /usr/local/bin/
USER 1000
WORKDIR /home/mlflow
ENTRYPOINT ["serve.sh"]
