{{- include "offramp.prepare" . -}}
# Tells the next upgrade which run is going on.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-run
  labels: {{- include "offramp.selector" (list . "") | nindent 4 }}
data:
  name: {{ .run.name | quote }}
  plan: {{ .run.plan | quote }}
---
# Named after the run, so that a pod of the last one never reads the next one's scenario.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-chart-{{ .run.id }}
  labels: {{- include "offramp.selector" (list . "") | nindent 4 }}
data: {{- (.Files.Glob "scripts/*").AsConfig | nindent 2 }}
{{- if include "offramp.isText" . }}
binaryData:
  scenario.yaml: {{ b64enc .Values.scenario | quote }}
{{- end }}
{{- with .run.tls }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $.Release.Name }}-tls
  labels: {{- include "offramp.selector" (list $ "") | nindent 4 }}
data: {{- toYaml . | nindent 2 }}
{{- end }}
