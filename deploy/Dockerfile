# From the top of a checkout: docker build -f deploy/Dockerfile -t ruview-actors .
FROM python:3.13-slim

COPY pyproject.toml README.md LICENSE /src/
COPY ruview_actors /src/ruview_actors
COPY supervisors /src/supervisors
RUN pip install --no-cache-dir "/src[notify,postgres]" \
    && useradd --uid 10001 --no-create-home ruview \
    && install -d -m 0700 -o ruview /data

USER 10001
ENV RUVIEW_HOME=/data
VOLUME /data
EXPOSE 3100
HEALTHCHECK CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:3100/healthz', timeout=5)"]
ENTRYPOINT ["ruview-actors"]
# This refuses to start until a token exists.
CMD ["serve", "--host", "0.0.0.0"]
