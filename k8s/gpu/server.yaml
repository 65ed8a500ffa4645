apiVersion: apps/v1
kind: Deployment
metadata:
  name: monolift
  namespace: monolift
spec:
  # A new pod may have to build its engines first.
  progressDeadlineSeconds: 3600
  template:
    spec:
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      initContainers:
        - name: engines
          image: monolift
          args: [export, --engines=fp16, --out=/engines]
          resources:
            requests: {cpu: 8, memory: 12Gi}
            limits: {cpu: 8, memory: 16Gi, nvidia.com/gpu: 1}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: engines, mountPath: /engines}
            - {name: scratch, mountPath: /tmp}
      containers:
        - name: server
          resources:
            requests: {cpu: 8, memory: 12Gi}
            limits: {cpu: 8, memory: 16Gi, nvidia.com/gpu: 1}
          volumeMounts:
            - {name: engines, mountPath: /engines, readOnly: true}
      volumes:
        - name: engines
          emptyDir: {}
        - name: shared-memory
          emptyDir: {sizeLimit: 4Gi}
