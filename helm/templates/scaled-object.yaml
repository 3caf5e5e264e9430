{{- if .Values.keda.enabled }}
{{- $_ := required "Set keda.redis.address to the host:port of Redis." .Values.keda.redis.address }}
{{- if gt (int .Values.replicas) (int .Values.keda.maxReplicas) }}
{{- fail "With KEDA, replicas is the least number of workers. Lower it, or raise keda.maxReplicas." }}
{{- end }}
{{- /* BullMQ keeps a job that has a priority in `prioritized`, and not in `wait`. */}}
{{- $keys := list "wait" "prioritized" "active" }}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  {{- include "cordon.metadata" . | nindent 2 }}
spec:
  scaleTargetRef:
    name: {{ include "cordon.name" . }}
  # Only a worker moves a delayed job into the queue, so one must always run.
  minReplicaCount: {{ max 1 .Values.replicas }}
  maxReplicaCount: {{ .Values.keda.maxReplicas }}
  advanced:
    # Without a formula, KEDA would take the largest of the triggers.
    scalingModifiers:
      formula: {{ join " + " $keys }}
      target: {{ quote .Values.concurrency }}
      metricType: AverageValue
  triggers:
    {{- range $keys }}
    - type: redis
      name: {{ . }}
      metadata:
        listName: cordon:tasks:{{ . }}
        {{- range $name, $value := $.Values.keda.redis }}
        {{ $name }}: {{ quote $value }}
        {{- end }}
      {{- with $.Values.keda.authentication }}
      authenticationRef: { name: {{ quote . }} }
      {{- end }}
    {{- end }}
{{- end }}
