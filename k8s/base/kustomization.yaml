apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: monolift
resources:
  - namespace.yaml
  - server.yaml
  - scaling.yaml
  - network.yaml
