FROM python:3.14-slim

COPY . /tmp/bot0
RUN pip install --no-cache-dir -c /tmp/bot0/constraints.txt /tmp/bot0 \
    && rm -r /tmp/bot0 \
    && useradd --create-home bot0 \
    && install -d -o bot0 -m 700 /data /workspace

USER bot0
WORKDIR /workspace
VOLUME /data /workspace
# The gateway listens on the container's network. Dagster's UI, which listens on loopback only, is left out.
ENV BOT0_HOME=/data BOT0_HOST=0.0.0.0
EXPOSE 8700
HEALTHCHECK --start-period=60s CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8700/healthz')"]
ENTRYPOINT ["bot0"]
CMD ["up", "--no-ui", "--json"]
