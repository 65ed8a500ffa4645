apiVersion: apps/v1
kind: Deployment
metadata:
  name: metrics-adapter
  namespace: monolift
spec:
  selector:
    matchLabels: {app: metrics-adapter}
  template:
    metadata:
      labels: {app: metrics-adapter}
    spec:
      serviceAccountName: metrics-adapter
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: adapter
          image: registry.k8s.io/prometheus-adapter/prometheus-adapter:v0.12.0
          args:
            - --config=/etc/adapter/rules.yml
            - --prometheus-url=http://prometheus.monolift.svc:9090
            - --metrics-relist-interval=1m
            - --secure-port=6443
            - --cert-dir=/tmp/certificate
          ports:
            - {name: https, containerPort: 6443}
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            limits: {cpu: 500m, memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: rules, mountPath: /etc/adapter}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - name: rules
          configMap: {name: metrics-adapter}
        - name: scratch
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: metrics-adapter
  namespace: monolift
spec:
  selector: {app: metrics-adapter}
  ports:
    - {port: 443, targetPort: https}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  name: v1beta2.custom.metrics.k8s.io
spec:
  group: custom.metrics.k8s.io
  version: v1beta2
  groupPriorityMinimum: 100
  versionPriority: 200
  service: {name: metrics-adapter, namespace: monolift}
  # The adapter signs its own certificate. It checks the API server's.
  insecureSkipTLSVerify: true
