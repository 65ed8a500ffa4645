apiVersion: apps/v1
kind: Deployment
metadata:
  name: monolift
spec:
  selector:
    matchLabels: {app: monolift}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels: {app: monolift}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # The drain below, 20 s for accepted requests, and 10 s for Triton to end.
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: monolift}
      containers:
        - name: server
          image: monolift
          args:
            - serve
            - --host=0.0.0.0
            - --grpc-port=8001
            - --metrics-port=8002
            - --probe-port=8003
            - --tls-cert=/tls/tls.crt
            - --tls-key=/tls/tls.key
            - --tls-client-ca=/tls/ca.crt
            - --drain-seconds=10
            - --cores=$(CORES)
          env:
            # A container sees all of its node's cores, however few it may use.
            - name: CORES
              valueFrom:
                resourceFieldRef: {resource: limits.cpu}
          ports:
            - {name: grpc, containerPort: 8001}
            - {name: metrics, containerPort: 8002}
            - {name: probes, containerPort: 8003}
          startupProbe:
            httpGet: {path: /readyz, port: probes}
            periodSeconds: 2
            failureThreshold: 300
          readinessProbe:
            httpGet: {path: /readyz, port: probes}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 2
          livenessProbe:
            httpGet: {path: /livez, port: probes}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 3
          resources:
            requests: {cpu: 2, memory: 2Gi}
            limits: {cpu: 2, memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tls, mountPath: /tls, readOnly: true}
            - {name: scratch, mountPath: /tmp}
            - {name: shared-memory, mountPath: /dev/shm}
      volumes:
        - name: tls
          secret: {secretName: monolift-tls}
        - name: scratch
          emptyDir: {sizeLimit: 2Gi}
        - name: shared-memory
          emptyDir: {medium: Memory, sizeLimit: 1Gi}
---
# Headless: its name gives every ready pod's address, and the client takes them in turn, call by
# call. A cluster IP would pin each caller's one connection to one pod.
apiVersion: v1
kind: Service
metadata:
  name: monolift
spec:
  clusterIP: None
  selector: {app: monolift}
  ports:
    - {name: grpc, port: 8001, targetPort: grpc}
