# A queue and a fleet of workers. docs/deployment.md explains each variable.
#
#   export CORDON_REDIS_PASSWORD=$(openssl rand -hex 24) ANTHROPIC_API_KEY=...
#   docker compose up --detach --scale worker=4
#   cordon run "..." --redis "redis://:$CORDON_REDIS_PASSWORD@127.0.0.1:6379"

services:
  redis:
    image: ${CORDON_REDIS_IMAGE:-redis:8-alpine}
    # The password goes in by standard input, where `ps` does not show it.
    command:
      - sh
      - -c
      - |
        case $$REDISCLI_AUTH in *[!A-Za-z0-9._~-]*)
          echo 'CORDON_REDIS_PASSWORD is part of a URL, so it may hold only letters, digits and . _ ~ -' >&2
          exit 2
        esac
        exec redis-server - <<END
        requirepass $$REDISCLI_AUTH
        dir /data
        appendonly yes
        appendfsync always
        maxmemory-policy noeviction
        END
    environment:
      REDISCLI_AUTH: ${CORDON_REDIS_PASSWORD:?set it to a long random word, as from openssl rand -hex 24}
    ports:
      - 127.0.0.1:${CORDON_REDIS_PORT:-6379}:6379
    volumes:
      - redis:/data
    healthcheck:
      test: ["CMD-SHELL", "redis-cli ping | grep -q PONG"]
      interval: 2s
      retries: 60
    user: redis
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped

  worker:
    build:
      context: .
      args:
        BASE: ${CORDON_WORKER_BASE:-node:24-trixie}
    command: worker --sandbox bubblewrap ${CORDON_WORKER_FLAGS:-}
    environment:
      CORDON_REDIS_URL: redis://:${CORDON_REDIS_PASSWORD}@redis:6379
      ANTHROPIC_API_KEY:
      ANTHROPIC_BASE_URL:
    depends_on:
      redis:
        condition: service_healthy
    init: true
    read_only: true
    tmpfs: ["/tmp:mode=1777"]
    cap_drop: [ALL]
    # Each task gets namespaces of its own from bubblewrap, which Docker's default profiles forbid.
    # This asks far less than the other way to nest sandboxes, which is to hand the worker the engine's socket.
    security_opt:
      - no-new-privileges:true
      - seccomp=unconfined
      - apparmor=unconfined
      - systempaths=unconfined
    mem_limit: ${CORDON_WORKER_MEMORY:-8g}
    pids_limit: 8192
    stop_grace_period: 1m
    restart: unless-stopped

volumes:
  redis:
