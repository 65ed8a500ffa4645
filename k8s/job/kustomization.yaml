apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: monolift
resources:
  - job.yaml
images:
  - {name: monolift, newName: monolift-cpu, newTag: 0.1.0}
