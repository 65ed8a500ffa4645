# Servers make no calls of their own, so no egress is allowed.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: monolift
spec:
  podSelector:
    matchLabels: {app: monolift}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {monolift/caller: "true"}
      ports:
        - port: grpc
    - from:
        - podSelector:
            matchLabels: {app: prometheus}
      ports:
        - port: metrics
