apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "cordon.metadata" . | nindent 2 }}
spec:
  {{- if not .Values.keda.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  selector:
    matchLabels:
      {{- include "cordon.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "cordon.selector" . | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      hostUsers: false
      automountServiceAccountToken: false
      enableServiceLinks: false
      # The pause container is then process 1 and reaps orphans, which Node does not do.
      shareProcessNamespace: true
      terminationGracePeriodSeconds: {{ .Values.drainSeconds }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {{ toJson .Values.seccompProfile }}
        appArmorProfile: {{ toJson .Values.appArmorProfile }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
      containers:
        - name: worker
          image: {{ required "Set image to one that you built from Cordon's Dockerfile." .Values.image | quote }}
          args:
            - worker
            - --sandbox=bubblewrap
            - --listen=0.0.0.0:9464
            - --concurrency={{ .Values.concurrency }}
            {{- with .Values.maxUsdPerRun }}
            - --max-usd-per-run={{ toJson . }}
            {{- end }}
            {{- with .Values.maxUsdPerDay }}
            - --max-usd-per-day={{ toJson . }}
            {{- end }}
            {{- range .Values.args }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: CORDON_REDIS_URL
              valueFrom:
                secretKeyRef:
                  name: {{ required "Set redis.secret to a Secret whose key url holds the address of Redis." .Values.redis.secret | quote }}
                  key: url
            {{- range $name, $value := .Values.env }}
            - name: {{ quote $name }}
              value: {{ quote $value }}
            {{- end }}
          {{- with .Values.secrets }}
          envFrom:
            {{- range . }}
            - secretRef: { name: {{ quote . }} }
            {{- end }}
          {{- end }}
          ports:
            - { name: metrics, containerPort: 9464 }
          startupProbe:
            httpGet: { path: /healthz, port: metrics }
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          # Tasks can keep every processor busy, and a restart costs each of them a step.
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
            timeoutSeconds: 5
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
            # The kernel lets bubblewrap mount a /proc of its own only where no part of this one is masked.
            procMount: Unmasked
          volumeMounts:
            - { name: state, mountPath: /var/lib/cordon }
            - { name: tmp, mountPath: /tmp }
            {{- if .Values.redis.tlsSecret }}
            - { name: redis-tls, mountPath: /etc/cordon/redis, readOnly: true }
            {{- end }}
      volumes:
        - { name: state, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
        {{- with .Values.redis.tlsSecret }}
        - { name: redis-tls, secret: { secretName: {{ quote . }} } }
        {{- end }}
