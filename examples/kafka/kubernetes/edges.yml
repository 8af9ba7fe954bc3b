apiVersion: apps/v1
kind: Deployment
metadata:
  name: pipespan-edge
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels: {app: pipespan-edge}
  template:
    metadata:
      labels: {app: pipespan-edge}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: DoNotSchedule
          labelSelector:
            matchLabels: {app: pipespan-edge}
      containers:
        - name: pipespan
          image: pipespan
          args: [--config, /etc/pipespan/edge.yaml]
          envFrom:
            - secretRef: {name: pipespan-edge}
          ports:
            - {name: webhooks, containerPort: 8080}
            - {name: otlp-http, containerPort: 4318}
            - {name: health, containerPort: 13133}
          readinessProbe:
            httpGet: {path: /ready, port: health}
            periodSeconds: 5
          # GitHub does not retry, so an edge serves on until the load balancer has let go of it.
          lifecycle:
            preStop:
              sleep: {seconds: 10}
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/pipespan, readOnly: true}
      terminationGracePeriodSeconds: 60
      volumes:
        - name: config
          configMap: {name: pipespan-edge}
---
# Put an ingress that ends TLS in front of this.
apiVersion: v1
kind: Service
metadata:
  name: pipespan-edge
spec:
  selector: {app: pipespan-edge}
  ports:
    - {name: webhooks, port: 8080, targetPort: webhooks}
    - {name: otlp-http, port: 4318, targetPort: otlp-http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: pipespan-edge
spec:
  minAvailable: 1
  selector:
    matchLabels: {app: pipespan-edge}
