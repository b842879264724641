# One Redis with a persistent log. To use a managed one, leave this out and change AGENTBAR_STORE.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: agentbar-redis
spec:
  serviceName: agentbar-redis
  replicas: 1
  selector:
    matchLabels: { app.kubernetes.io/name: agentbar-redis }
  template:
    metadata:
      labels: { app.kubernetes.io/name: agentbar-redis }
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        fsGroup: 999
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: redis
          image: redis:7
          args:
            - redis-server
            - --appendonly
            - "yes"
            - --save
            - ""
            - --maxmemory
            - 1gb
            - --maxmemory-policy
            - noeviction
            - --requirepass
            - $(REDISCLI_AUTH)
          env:
            - name: REDISCLI_AUTH
              valueFrom:
                secretKeyRef: { name: agentbar, key: REDIS_PASSWORD }
          ports:
            - { name: redis, containerPort: 6379 }
          readinessProbe:
            exec: { command: [sh, -c, redis-cli ping | grep -q PONG] }
            periodSeconds: 5
          livenessProbe:
            tcpSocket: { port: redis }
          resources:
            requests: { cpu: 250m, memory: 1Gi }
            limits: { memory: 2Gi } # Rewriting the log forks the server.
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /data }
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 5Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: agentbar-redis
spec:
  clusterIP: None
  selector: { app.kubernetes.io/name: agentbar-redis }
  ports:
    - { name: redis, port: 6379 }
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: agentbar-redis
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: agentbar-redis }
  ingress:
    - from:
        - podSelector:
            matchLabels: { app.kubernetes.io/name: agentbar }
      ports:
        - port: 6379
