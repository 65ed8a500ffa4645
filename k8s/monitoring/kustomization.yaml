apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: monolift
resources:
  - prometheus.yaml
  - grafana.yaml
configMapGenerator:
  - name: prometheus
    files: [prometheus.yml=config/prometheus-cluster.yml, config/alerts.yml]
  - name: grafana-datasources
    files: [config/datasource.yml]
  - name: grafana-providers
    files: [config/provider.yml]
  - name: grafana-dashboards
    files: [dashboards/latency.json, dashboards/capacity.json, dashboards/model.json]
