# For `docker compose --profile serve up`: makes the vehicle's uplink fade. The services' image is spared `tc`.
ARG PYTHON_IMAGE=python:3.12-slim
FROM ${PYTHON_IMAGE}

RUN dpkg --status iproute2 >/dev/null 2>&1 \
    || { apt-get update && apt-get install --yes --no-install-recommends iproute2 && rm -rf /var/lib/apt/lists/*; }

ENV PATH=/usr/sbin:/usr/bin:/sbin:/bin
COPY fade.sh /
ENTRYPOINT ["bash", "/fade.sh"]
