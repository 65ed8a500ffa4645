apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: monolift
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: monolift}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    # Seconds of queue time per second, which is the mean number of requests that wait.
    - type: Pods
      pods:
        metric: {name: monolift_waiting_requests}
        target: {type: AverageValue, averageValue: 500m}
  behavior:
    scaleUp:
      policies:
        - {type: Percent, value: 100, periodSeconds: 60}
    scaleDown:
      stabilizationWindowSeconds: 600
      policies:
        - {type: Pods, value: 1, periodSeconds: 120}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: monolift
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: monolift}
