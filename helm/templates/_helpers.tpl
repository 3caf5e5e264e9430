{{- define "cordon.selector" -}}
app.kubernetes.io/name: cordon
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "cordon.name" -}}
{{ .Release.Name }}-worker
{{- end }}

{{- define "cordon.metadata" -}}
name: {{ include "cordon.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "cordon.selector" . | nindent 2 }}
  app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}
