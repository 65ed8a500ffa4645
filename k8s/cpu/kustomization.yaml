apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
  - ../monitoring
images:
  - {name: monolift, newName: monolift-cpu, newTag: 0.1.0}
