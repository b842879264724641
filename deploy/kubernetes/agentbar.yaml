# Needs the Secret `agentbar`, with AGENTBAR_ADMIN_TOKEN, REDIS_PASSWORD and whatever `env:` keys name.
apiVersion: v1
kind: ConfigMap
metadata:
  name: agentbar
data:
  agentbar.toml: |
    retention = "30d"
    shutdown_timeout = "60s"

    [defaults]
    # upstream = "https://api.openai.com/v1"  # Set it: a key goes only where its owner said.
    mode = "auto"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: agentbar
spec:
  replicas: 2
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels: { app.kubernetes.io/name: agentbar }
  template:
    metadata:
      labels: { app.kubernetes.io/name: agentbar }
    spec:
      terminationGracePeriodSeconds: 75 # The pause before the stop, shutdown_timeout, and a margin.
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: agentbar }
      containers:
        - name: agentbar
          image: agentbar:0.2.0 # Built from deploy/Dockerfile; name the place that you pushed it to.
          args: [serve, --config, /etc/agentbar/agentbar.toml]
          envFrom:
            - secretRef: { name: agentbar }
          env:
            - name: AGENTBAR_STORE
              value: redis://:$(REDIS_PASSWORD)@agentbar-redis:6379
          ports:
            - { name: http, containerPort: 8400 }
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 1
            failureThreshold: 60
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 10
            timeoutSeconds: 5
          lifecycle:
            preStop: # An idle replica exits at once, and the Service takes a moment to stop sending to it.
              exec: { command: [sleep, "5"] }
          resources:
            requests: { cpu: 500m, memory: 512Mi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/agentbar, readOnly: true } # No subPath, so that edits arrive.
      volumes:
        - name: config
          configMap: { name: agentbar }
---
apiVersion: v1
kind: Service
metadata:
  name: agentbar
spec:
  selector: { app.kubernetes.io/name: agentbar }
  ports:
    - { name: http, port: 8400, targetPort: http }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: agentbar
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: agentbar }
