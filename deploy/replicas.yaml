# PostgreSQL, two bridges and nginx as one home. RuView runs elsewhere. docs/deployment.md has the
# steps. The bridges listen on nginx's loopback, so nginx.conf fits as it is, and only TLS is open.
name: ruview-replicas

x-bridge: &bridge
  build: { context: .., dockerfile: deploy/Dockerfile }
  environment:
    RUVIEW_DATABASE_URL: postgresql://ruview@postgres/ruview
    PGPASSWORD: ${POSTGRES_PASSWORD:?put it in deploy/.env}
    RUVIEW_SENSING_SERVER_URL: ${RUVIEW_SENSING_SERVER_URL:?put it in deploy/.env}
    RUVIEW_API_TOKEN: ${RUVIEW_API_TOKEN:-}
    RUVIEW_MQTT_URL: ${RUVIEW_MQTT_URL:-off}
    RUVIEW_ALLOWED_HOSTS: ${RUVIEW_ALLOWED_HOSTS:?put it in deploy/.env}
    TZ: ${TZ:-UTC}
  configs: [{ source: settings, target: /data/config.toml }]
  network_mode: service:nginx
  depends_on:
    nginx: { condition: service_started, restart: true }
    postgres: { condition: service_started } # falls alert without it
  healthcheck: { disable: true } # the image's asks port 3100
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]
  restart: unless-stopped

services:
  postgres:
    image: postgres:17
    # Or its log, which `purge` cannot reach, would hold the values of each statement that fails.
    command: [postgres, -c, log_min_error_statement=panic]
    environment:
      POSTGRES_USER: ruview
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?put it in deploy/.env}
    volumes: [database:/var/lib/postgresql/data]
    restart: unless-stopped

  nginx:
    image: nginx:1
    ports: ["443:443"]
    volumes:
      - ./nginx.conf:/etc/nginx/conf.d/default.conf:ro
      - /etc/ssl/ruview:/etc/ssl/ruview:ro
    restart: unless-stopped

  one:
    <<: *bridge
    command: [serve, --port, "3101"]
    volumes: [one:/data]

  two:
    <<: *bridge
    command: [serve, --port, "3102"]
    volumes: [two:/data]

configs:
  settings: { file: ./config.toml }

volumes:
  database:
  one:
  two:
