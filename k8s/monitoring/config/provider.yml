apiVersion: 1
providers:
  - name: monolift
    folder: Monolift
    type: file
    options: {path: /etc/grafana/dashboards}
