apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: pipespan-consumer
spec:
  replicas: 2
  serviceName: pipespan-consumer
  # Started one by one, the first would take every partition and then give some up.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: pipespan-consumer}
  template:
    metadata:
      labels: {app: pipespan-consumer}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: pipespan
          image: pipespan
          args: [--config, /etc/pipespan/consumer.yaml]
          env:
            # The pod's name goes with its volume, and so do its partitions.
            - name: MEMBER_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
          envFrom:
            - secretRef: {name: pipespan-consumer}
          ports:
            - {name: health, containerPort: 13133}
          # Not a liveness probe: a full queue fails the check, and a restart would not empty it.
          readinessProbe:
            httpGet: {path: /ready, port: health}
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/pipespan, readOnly: true}
            - {name: data, mountPath: /var/lib/pipespan}
            - {name: tmp, mountPath: /tmp}
      terminationGracePeriodSeconds: 60
      volumes:
        - name: config
          configMap: {name: pipespan-consumer}
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: pipespan-consumer
spec:
  clusterIP: None
  selector: {app: pipespan-consumer}
