# Two replicas behind nginx, on one Redis, with Prometheus and Grafana. See docs/operations.md.
name: agentbar

x-replica: &replica
  build:
    context: ../..
    dockerfile: deploy/Dockerfile
  environment:
    AGENTBAR_CONFIG: /etc/agentbar/agentbar.toml
    AGENTBAR_STORE: redis://:${REDIS_PASSWORD:?choose one, of letters and digits}@redis:6379
    AGENTBAR_UPSTREAM: ${AGENTBAR_UPSTREAM:?the base URL that your app used before}
    AGENTBAR_ADMIN_TOKEN: ${AGENTBAR_ADMIN_TOKEN:?choose one}
  env_file:
    - path: keys.env # The variables that `env:` keys in agentbar.toml name.
      required: false
  volumes:
    - ./config:/etc/agentbar:ro # The folder, since an editor replaces a file and a mounted file would stay the old one.
  networks: [default, store]
  depends_on:
    redis:
      condition: service_healthy
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 70s # Longer than shutdown_timeout.
  restart: unless-stopped

services:
  agentbar-1: *replica
  agentbar-2: *replica

  nginx:
    image: nginx:1.28-alpine
    command: [nginx, -p, /var/cache/nginx, -c, /etc/nginx/nginx.conf, -e, stderr]
    ports: ["127.0.0.1:8400:8080"]
    volumes:
      - ./nginx.conf:/etc/nginx/nginx.conf:ro
    depends_on:
      agentbar-1: { condition: service_healthy, restart: true }
      agentbar-2: { condition: service_healthy, restart: true }
    stop_grace_period: 70s
    restart: unless-stopped

  redis:
    image: redis:7
    command: [redis-server, /etc/redis/redis.conf, --requirepass, "${REDIS_PASSWORD:?}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?}
    volumes:
      - ./redis.conf:/etc/redis/redis.conf:ro
      - redis:/data
    networks: [store]
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 5s
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus
    secrets: [admin_token]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?choose one}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/datasources.yml:/etc/grafana/provisioning/datasources/agentbar.yml:ro
      - ./grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/agentbar.yml:ro
      - ./grafana/agentbar.json:/etc/grafana/dashboards/agentbar.json:ro
      - grafana:/var/lib/grafana
    restart: unless-stopped

networks:
  store:
    internal: true

secrets:
  admin_token:
    environment: AGENTBAR_ADMIN_TOKEN

volumes:
  redis:
  prometheus:
  grafana:
