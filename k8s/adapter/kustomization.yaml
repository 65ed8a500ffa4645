# Apart from the overlays, since a cluster can have only one server of custom metrics.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - adapter.yaml
  - access.yaml
configMapGenerator:
  - name: metrics-adapter
    namespace: monolift
    files: [rules.yml]
