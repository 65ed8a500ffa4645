# GRAFANA_PASSWORD=... docker compose -f k8s/compose.yaml up --build
name: monolift
services:
  monolift:
    build: {context: .., dockerfile: k8s/cpu.Dockerfile}
    # Without TLS, so its port is published on loopback only.
    command: [serve, --host=0.0.0.0, --insecure]
    ports: ["127.0.0.1:8001:8001"]
    read_only: true
    tmpfs: ["/tmp:exec"]
    shm_size: 1gb
    cap_drop: [ALL]
    stop_grace_period: 35s
    restart: unless-stopped
  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./monitoring/config/prometheus-compose.yml:/etc/prometheus/prometheus.yml:ro
      - ./monitoring/config/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus
    restart: unless-stopped
  grafana:
    image: grafana/grafana:11.6.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?Set GRAFANA_PASSWORD}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./monitoring/config/datasource.yml:/etc/grafana/provisioning/datasources/monolift.yml:ro
      - ./monitoring/config/provider.yml:/etc/grafana/provisioning/dashboards/monolift.yml:ro
      - ./monitoring/dashboards:/etc/grafana/dashboards:ro
    restart: unless-stopped
volumes:
  prometheus: {}
