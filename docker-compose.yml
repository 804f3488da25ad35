# Postgres, Redis and the service. It needs Docker Compose 2.24 or later.
# No secret is built in, so put three in .env first:
#
#   echo "STOCKLOCK_ADMIN_KEYS=$(openssl rand -hex 24)" >> .env
#   echo "POSTGRES_PASSWORD=$(openssl rand -hex 24)" >> .env
#   echo "REDIS_PASSWORD=$(openssl rand -hex 24)" >> .env
#   docker compose up --build --wait
name: stocklock

services:
  stocklock:
    build: .
    # Every setting in .env reaches the service, except those that `environment` overrides.
    env_file:
      - path: .env
        required: false
    environment:
      STOCKLOCK_LISTEN: 0.0.0.0:8080
      DATABASE_URL: postgres://stocklock:${POSTGRES_PASSWORD}@postgres/stocklock
      REDIS_URL: redis://:${REDIS_PASSWORD}@redis
      STOCKLOCK_ADMIN_KEYS: ${STOCKLOCK_ADMIN_KEYS:?set it in .env to a secret of 16 characters or more}
      STOCKLOCK_CHECKOUT_KEYS:
    ports:
      - 127.0.0.1:8080:8080
    networks: [default, stores]
    depends_on:
      postgres:
        condition: service_healthy
      redis:
        condition: service_healthy
    healthcheck:
      test: [CMD, curl, --fail, --silent, --noproxy, "*", "http://127.0.0.1:8080/readyz"]
      interval: 5s
      timeout: 3s
      start_period: 30s
    read_only: true
    cap_drop: [ALL]
    stop_grace_period: 40s
    restart: unless-stopped

  postgres:
    image: postgres:17
    command: [postgres, -c, shared_buffers=256MB, -c, max_wal_size=2GB]
    environment:
      POSTGRES_USER: stocklock
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env to a secret of letters and digits}
    volumes:
      - postgres:/var/lib/postgresql/data
    networks: [stores]
    healthcheck:
      # Over TCP, because the server that runs during the first start listens only on a socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=stocklock]
      interval: 2s
      retries: 60
    shm_size: 256mb
    restart: unless-stopped

  redis:
    image: redis:7
    # A Linux host can reach a container's address, so Redis needs a password too.
    command:
      - sh
      - -c
      - |
        exec docker-entrypoint.sh redis-server - <<END
        appendonly yes
        requirepass $$REDISCLI_AUTH
        END
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env to a secret of letters and digits}
    volumes:
      - redis:/data
    networks: [stores]
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 2s
      retries: 60
    restart: unless-stopped

networks:
  stores:
    internal: true

volumes:
  postgres:
  redis:
