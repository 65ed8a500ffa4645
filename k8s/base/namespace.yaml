apiVersion: v1
kind: Namespace
metadata:
  name: monolift
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
    monolift/caller: "true"
