# hopgate with Gitea and PostgreSQL on one machine. docs/container.md has the steps, which start with ./make-secrets.sh.
name: hopgate

services:
  hopgate:
    build:
      context: ../..
      dockerfile: Containerfile
      args:
        # npm packages, separated by spaces. Each also needs an agent in config/hopgate.toml.
        CLIS: "@anthropic-ai/claude-code@2.1.358"
    restart: unless-stopped
    depends_on:
      gitea: { condition: service_healthy }
      postgres: { condition: service_healthy }
    environment:
      HOPGATE_CONFIG: /etc/hopgate/hopgate.toml
    ports: ["127.0.0.1:8700:8700"]
    secrets: [anthropic_api_key, hopgate_database_url]
    volumes:
      - ./config:/etc/hopgate:ro
      - hopgate:/var/lib/hopgate
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    # bubblewrap makes a sandbox for each turn, which the first three allow. It needs no capability and no `privileged`.
    security_opt:
      - seccomp=unconfined
      - apparmor=${HOPGATE_APPARMOR:-unconfined}
      - systempaths=unconfined
      - no-new-privileges=true
    # Longer than `limits.drain_timeout`, so that running turns can finish.
    stop_grace_period: 40s
    ulimits:
      nofile: 65536

  gitea:
    image: gitea/gitea:1.25.5-rootless
    restart: unless-stopped
    depends_on:
      postgres: { condition: service_healthy }
    environment:
      GITEA__server__ROOT_URL: http://gitea:3000/
      GITEA__server__DISABLE_SSH: "true"
      GITEA__server__LFS_START_SERVER: "true"
      GITEA__database__DB_TYPE: postgres
      GITEA__database__HOST: postgres:5432
      GITEA__database__NAME: gitea
      GITEA__database__USER: gitea
      GITEA__database__PASSWD__FILE: /run/secrets/gitea_database_password
      # No installer page and no sign-up: either would let the first visitor become the administrator.
      GITEA__security__INSTALL_LOCK: "true"
      GITEA__service__DISABLE_REGISTRATION: "true"
      GITEA__security__SECRET_KEY__FILE: /run/secrets/gitea_secret_key
      # By default Gitea delivers no webhook to a private address.
      GITEA__webhook__ALLOWED_HOST_LIST: external,hopgate
    ports: ["127.0.0.1:3000:3000"]
    secrets: [gitea_database_password, gitea_secret_key]
    volumes:
      - gitea:/var/lib/gitea
      - gitea-config:/etc/gitea
    healthcheck:
      test: [CMD, curl, --silent, --fail, --noproxy, "*", "http://127.0.0.1:3000/api/healthz"]
      interval: 5s
      start_period: 2m

  postgres:
    image: pgvector/pgvector:pg18-trixie
    restart: unless-stopped
    environment:
      POSTGRES_PASSWORD_FILE: /run/secrets/postgres_password
    secrets: [postgres_password, gitea_database_password, hopgate_database_password]
    volumes:
      - ./databases.sql:/docker-entrypoint-initdb.d/databases.sql:ro
      - postgres:/var/lib/postgresql
    shm_size: 256mb
    healthcheck:
      # Over TCP, because the server that runs databases.sql listens only on a socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=postgres]
      interval: 5s
      start_period: 2m

secrets:
  anthropic_api_key: { file: secrets/anthropic_api_key }
  gitea_database_password: { file: secrets/gitea_database_password }
  gitea_secret_key: { file: secrets/gitea_secret_key }
  hopgate_database_password: { file: secrets/hopgate_database_password }
  hopgate_database_url: { file: secrets/hopgate_database_url }
  postgres_password: { file: secrets/postgres_password }

volumes:
  gitea:
  gitea-config:
  hopgate:
  postgres:
