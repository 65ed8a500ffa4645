apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
  - ../monitoring
images:
  - {name: monolift, newName: monolift-gpu, newTag: 0.1.0}
patches:
  - path: server.yaml
  - target: {kind: Deployment, name: monolift}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --device=gpu}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --engine-cache=/engines}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --precision=fp16}
  # Each of a pod's eight workers has a queue of its own.
  - target: {kind: HorizontalPodAutoscaler}
    patch: |
      - {op: replace, path: /spec/metrics/0/pods/target/averageValue, value: 4}
