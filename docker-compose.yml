# Edgesmith for a team: see docs/how-to/hosting.md. It has no default password, so first make two:
#   printf 'POSTGRES_PASSWORD=%s\nREDIS_PASSWORD=%s\n' $(openssl rand -hex 24) $(openssl rand -hex 24) >> .env
#   docker compose up --scale worker=3

name: edgesmith

x-edgesmith: &edgesmith
  build: .
  # Any other EDGESMITH_ setting goes in this file too.
  env_file: [{ path: .env, required: false }]
  environment:
    EDGESMITH_DATABASE_URL: postgresql+psycopg://edgesmith@postgres:5432/edgesmith
    PGPASSWORD: ${POSTGRES_PASSWORD:?Put it in .env; the top of docker-compose.yml says how}
    EDGESMITH_BROKER_URL: redis://redis:6379/0
    EDGESMITH_BROKER_PASSWORD: ${REDIS_PASSWORD:?Put it in .env; the top of docker-compose.yml says how}
    EDGESMITH_LOG_FORMAT: ${EDGESMITH_LOG_FORMAT:-json}
    EDGESMITH_LOG_REQUESTS: ${EDGESMITH_LOG_REQUESTS:-true}
  volumes:
    - data:/data
    - cache:/cache
  depends_on:
    postgres: { condition: service_healthy }
    redis: { condition: service_healthy }
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

services:
  api:
    <<: *edgesmith
    command: [edgesmith, serve, --only, api, --host, 0.0.0.0, --port, "8000"]
    ports: ["${EDGESMITH_PUBLISH:-127.0.0.1:8000}:8000"]
    healthcheck:
      test:
        - CMD
        - python3
        - -c
        - import urllib.request as web; web.build_opener(web.ProxyHandler({})).open("http://127.0.0.1:8000/api/v1/health")
      interval: 10s
      start_period: 60s

  worker:
    <<: *edgesmith
    command: [edgesmith, serve, --only, worker, --health-file, /tmp/worker-alive]
    healthcheck:
      test: [CMD-SHELL, "find /tmp/worker-alive -mmin -1 | grep -q ."]
      interval: 10s
      start_period: 120s

  postgres:
    image: postgres:15-bookworm
    user: postgres
    # Each API process may hold 20 connections, and each worker a few.
    command: [postgres, -c, max_connections=300]
    environment:
      POSTGRES_USER: edgesmith
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, since the server that sets up a new database listens only on a local socket.
      test: [CMD, pg_isready, -h, 127.0.0.1, -p, "5432", -U, edgesmith]
      interval: 3s
      start_period: 60s
    restart: unless-stopped

  redis:
    image: redis:7.0-bookworm
    user: redis
    # Messages only wake workers, so none is saved.
    command: [sh, -c, 'exec redis-server --port 6379 --save "" --requirepass "$$REDISCLI_AUTH"']
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?}
    healthcheck:
      test: [CMD-SHELL, "redis-cli -p 6379 ping | grep -q PONG"]
      interval: 3s
    restart: unless-stopped

volumes:
  data:
  cache:
  postgres:
