# bot0 and its Postgres. Put POSTGRES_PASSWORD, in letters and digits, and your keys in .env.
services:
  bot0:
    build: .
    init: true
    restart: unless-stopped
    hostname: bot0
    environment:
      BOT0_DATABASE_URL: postgresql://bot0:${POSTGRES_PASSWORD:?Put it in .env}@postgres/bot0
    ports: ["127.0.0.1:8700:8700"]
    volumes: ["home:/data", "workspace:/workspace", "./.env:/workspace/.env:ro"]
    depends_on:
      postgres: { condition: service_healthy }

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: bot0
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: ["CMD", "pg_isready", "-h", "127.0.0.1", "-U", "bot0"]
      interval: 2s
      retries: 30

volumes:
  home:
  workspace:
  postgres:
