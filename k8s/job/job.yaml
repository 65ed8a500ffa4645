apiVersion: batch/v1
kind: Job
metadata:
  name: monolift-score
spec:
  # A new pod goes on where the last one stopped.
  backoffLimit: 10
  podReplacementPolicy: Failed
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget}]
      # Some frames cannot be read, and another try would not change that.
      - action: FailJob
        onExitCodes: {operator: In, values: [3]}
  template:
    metadata:
      labels: {app: monolift-score}
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: score
          image: monolift
          args:
            - score
            - $(INPUT)
            - --out=$(OUT)
            - --server=monolift.monolift.svc:8001
            - --tls-ca=/tls/ca.crt
            - --tls-cert=/tls/tls.crt
            - --tls-key=/tls/tls.key
            - --in-flight=16
            - --metrics=0.0.0.0:8002
          # INPUT, OUT and the storage's credentials.
          envFrom:
            - secretRef: {name: monolift-score}
          ports:
            - {name: metrics, containerPort: 8002}
          resources:
            requests: {cpu: 1, memory: 1Gi}
            limits: {cpu: 2, memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tls, mountPath: /tls, readOnly: true}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - name: tls
          secret: {secretName: monolift-caller-tls}
        - name: scratch
          emptyDir: {}
