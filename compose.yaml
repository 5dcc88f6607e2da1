# `docker compose up` plays the paper's scenario with the shipped DCOM actor, until Ctrl-C, and shows it at
# http://127.0.0.1:8050. `docker compose --profile cell up` plays the single cell instead.
# docs/reference/deployment.md lists the OFFRAMP_* variables. Run folders appear under runs/compose/.
# `docker compose --profile serve up` serves a camera's frames over a link that fades: see docs/how-to/serving-fleet.md.

x-files: &files ${OFFRAMP_FILES:-.}:/files:ro
x-runs: &runs ${OFFRAMP_RUNS:-./runs/compose}:/runs
x-checkout-file: &checkout-file ./Dockerfile:/checkout-file:ro # Only its owner is read.

# .env makes the road the default. Under an .env of the user's own, the nameless profile does, from Compose 2 on.
x-road-profiles: &road-profiles [road, ""]

x-environment: &environment
  OFFRAMP_BS: bs:50051
  OFFRAMP_REDIS: redis://redis:6379
  OFFRAMP_POLICY: ${OFFRAMP_POLICY:-dcom}
  OFFRAMP_SHARE: ${OFFRAMP_SHARE:-}
  OFFRAMP_OTHERS: ${OFFRAMP_OTHERS:-}
  OFFRAMP_RULES: ${OFFRAMP_RULES:-}
  OFFRAMP_KEEP: /tmp/policies
  OFFRAMP_LISTEN: 0.0.0.0:50051
  OFFRAMP_STATUS_PORT: "50052"
  OFFRAMP_INSECURE: "true" # The services' network is private. Only the dashboard is published, on loopback.
  OFFRAMP_LOG_FORMAT: ${OFFRAMP_LOG_FORMAT:-text}
  OFFRAMP_METRICS: ${OFFRAMP_METRICS:-}
  OFFRAMP_USER: ${OFFRAMP_USER:-}

# A shell reads the service's status line. Starting Python for that would time out on a busy host.
x-probe: &probe
  test: [CMD, bash, -c, 'read -r status </dev/tcp/127.0.0.1/50052 && [[ $$status == serving ]]']
  interval: 10s
  timeout: 30s
  start_period: 10m

x-offramp: &offramp
  profiles: *road-profiles
  build:
    context: .
    args:
      PYTHON_IMAGE: ${OFFRAMP_PYTHON_IMAGE:-python:3.12-slim}
  user: ${OFFRAMP_USER:-1000:1000}
  cap_drop: [ALL]
  restart: on-failure:10
  environment: *environment
  healthcheck: *probe
  depends_on:
    bs: {condition: service_healthy}

# A service that opens the host's files is root only until scripts/run_as_user.sh has made it the host's user.
x-reads-files: &reads-files
  user: "0:0"
  cap_add: [CHOWN, SETGID, SETPCAP, SETUID]
  entrypoint: [sh, /src/scripts/run_as_user.sh, /files, /checkout-file, offramp]
  volumes: [*files, *checkout-file]

x-writes-runs: &writes-runs
  <<: *reads-files
  entrypoint: [sh, /src/scripts/run_as_user.sh, /runs, /checkout-file, offramp]
  volumes: [*files, *runs, *checkout-file]

x-cell: &cell
  <<: *offramp
  profiles: [cell]
  environment: &cell-environment
    <<: *environment
    OFFRAMP_BS: cell-station:50051
    OFFRAMP_SCHEDULER: ${OFFRAMP_SCHEDULER:-optimal}
  depends_on:
    cell-station: {condition: service_healthy}

x-serve: &serve
  <<: *offramp
  profiles: [serve]
  environment:
    OFFRAMP_STATUS_PORT: "50052"
    OFFRAMP_INSECURE: "true" # The network is private. Only the vehicle's HTTP port is published, on loopback.
    OFFRAMP_LOG_FORMAT: ${OFFRAMP_LOG_FORMAT:-text}
  healthcheck: {<<: *probe, interval: 2s}
  depends_on: {}

# Each writes the same model for itself, so nothing is downloaded or mounted.
x-has-model: &has-model
  <<: *serve
  tmpfs: ["/tmp:mode=1777"]
  entrypoint: [sh, -c, 'python /src/examples/tiny_model.py /tmp/tiny.onnx && exec offramp "$$@"', sh]

services:
  redis:
    profiles: *road-profiles
    image: ${OFFRAMP_REDIS_IMAGE:-redis:7-alpine}
    command: [redis-server, --save, "", --protected-mode, "no"]
    user: redis
    restart: on-failure:10
    cap_drop: [ALL]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 2s
      start_period: 10m

  bs:
    <<: [*writes-runs, *offramp]
    command: bs --runs /runs --one-host
    environment:
      <<: *environment
      OFFRAMP_SCENARIO: ${OFFRAMP_SCENARIO:-}
      OFFRAMP_SET: ${OFFRAMP_SET:-}
      OFFRAMP_SEED: ${OFFRAMP_SEED:-0}
      OFFRAMP_EPISODES: ${OFFRAMP_EPISODES:-}
      OFFRAMP_TIME_SCALE: ${OFFRAMP_TIME_SCALE:-1}
    healthcheck: {<<: *probe, interval: 4s}
    depends_on:
      redis: {condition: service_healthy}

  rsu-0: {<<: [*reads-files, *offramp], command: "rsu --shard 0/3"}
  rsu-1: {<<: [*reads-files, *offramp], command: "rsu --shard 1/3"}
  rsu-2: {<<: [*reads-files, *offramp], command: "rsu --shard 2/3"}
  cloud: {<<: [*reads-files, *offramp], command: cloud} # Idle unless the scenario has one.
  service-vehicles-0: {<<: [*reads-files, *offramp], command: "vehicle --role service --shard 0/2"}
  service-vehicles-1: {<<: [*reads-files, *offramp], command: "vehicle --role service --shard 1/2"}
  request-vehicles-0: {<<: [*reads-files, *offramp], command: "vehicle --role request --shard 0/2"}
  request-vehicles-1: {<<: [*reads-files, *offramp], command: "vehicle --role request --shard 1/2"}

  # Serves the dashboard and writes the report. After a finite run it stops Redis, so that `docker compose up` returns.
  watch:
    <<: [*writes-runs, *offramp]
    command: watch --stop-redis --dashboard 0.0.0.0:${OFFRAMP_DASHBOARD_PORT:-8050}
    ports: ["127.0.0.1:${OFFRAMP_DASHBOARD_PORT:-8050}:${OFFRAMP_DASHBOARD_PORT:-8050}"]
    networks: [default, dashboard]
    restart: "no" # It exits 1 after a run that failed, and a second one would wait for ever for another run.
    healthcheck: {disable: true}

  cell-station:
    <<: [*writes-runs, *cell]
    command: cell station --runs /runs
    environment:
      <<: *cell-environment
      OFFRAMP_CELL: ${OFFRAMP_CELL:-}
      OFFRAMP_SET: ${OFFRAMP_CELL_SET:-}
      OFFRAMP_SEED: ${OFFRAMP_SEED:-0}
      OFFRAMP_SLOTS: ${OFFRAMP_SLOTS:-}
      OFFRAMP_TIME_SCALE: ${OFFRAMP_TIME_SCALE:-1}
    healthcheck: {<<: *probe, interval: 4s}
    depends_on: {}

  cell-manager: {<<: [*reads-files, *cell], command: cell manager}
  cell-devices: {<<: *cell, command: cell devices}

  serve-bs:
    <<: *serve
    command: serve bs --listen 0.0.0.0:50050
    volumes: [*files] # For `offramp rollout`.

  server-a:
    <<: *has-model
    command: serve rsu --id server-a --model tiny=/tmp/tiny.onnx --cores 1 --listen 0.0.0.0:8101 --bs serve-bs:50050

  server-b:
    <<: *has-model
    command: serve rsu --id server-b --model tiny=/tmp/tiny.onnx --cores 1 --listen 0.0.0.0:8101 --bs serve-bs:50050

  vehicle:
    <<: *has-model
    command: >-
      serve vehicle --model tiny=/tmp/tiny.onnx --cores 1 --bs serve-bs:50050
      --http 0.0.0.0:${OFFRAMP_PAGE_PORT:-8000}
    # What makes it slower than the servers. In a short period, it is slowed evenly and not stopped for long.
    cpu_period: 10000
    cpu_quota: ${OFFRAMP_VEHICLE_QUOTA_US:-4000}
    ports: ["127.0.0.1:${OFFRAMP_PAGE_PORT:-8000}:${OFFRAMP_PAGE_PORT:-8000}"]
    networks: [default, dashboard]
    restart: "no" # The camera and the fade would stay in the old one's network namespace.

  camera:
    <<: *serve
    entrypoint: [sh, -c, 'echo "Page: http://$$0/" && exec python /src/examples/camera.py --vehicle "$$0" "$$@"']
    command: 127.0.0.1:${OFFRAMP_PAGE_PORT:-8000} --rate-hz 10 --deadline-s 0.3 --print-every 10
    network_mode: service:vehicle
    stop_signal: SIGINT
    healthcheck: {disable: true}
    depends_on:
      vehicle: {condition: service_healthy}

  # The one privileged container. It can change only the vehicle's own network namespace.
  fade:
    profiles: [serve]
    build:
      context: deploy/fade
      args:
        PYTHON_IMAGE: ${OFFRAMP_PYTHON_IMAGE:-python:3.12-slim}
    command: server-a ${OFFRAMP_FADE:-50mbit:15 5mbit:3 2mbit:3 200kbit:10 2mbit:3}
    network_mode: service:vehicle
    cap_drop: [ALL]
    cap_add: [NET_ADMIN]
    depends_on:
      vehicle: {condition: service_healthy}
      server-a: {condition: service_started}

networks:
  default:
    internal: true
  # Docker publishes no port from an internal network.
  dashboard:
