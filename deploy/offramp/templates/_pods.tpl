{{/* These take a list of the chart's context and a component's name. */}}

{{- define "offramp.selector" -}}
app.kubernetes.io/name: offramp
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
{{- with last . }}
app.kubernetes.io/component: {{ . }}
{{- end }}
{{- end -}}

{{/* A pod's metadata, and its spec but for the containers and volumes. */}}
{{- define "offramp.pod" -}}
{{- $isRedis := eq (last .) "redis" -}}
{{- $isBs := eq (last .) "bs" -}}
{{- $selector := include "offramp.selector" . -}}
{{- with first . -}}
metadata:
  labels:
    {{- $selector | nindent 4 }}
    {{- if not $isRedis }}
    offramp/run: {{ .run.id | quote }}
    {{- end }}
  annotations:
    # Pods read their secrets once, so new ones must restart them.
    offramp/secrets: {{ list .run.tls .run.password | toJson | sha256sum | trunc 16 | quote }}
    {{- if $isBs }}
    kubectl.kubernetes.io/default-container: watch
    {{- end }}
    {{- with .Values.podAnnotations }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  automountServiceAccountToken: false
  enableServiceLinks: false
  securityContext:
    runAsNonRoot: true
    seccompProfile: {type: RuntimeDefault}
    {{- with .Values.user }}
    runAsUser: {{ int64 . }}
    runAsGroup: {{ int64 . }}
    fsGroup: {{ int64 . }}
    fsGroupChangePolicy: OnRootMismatch
    {{- end }}
  {{- range $key, $value := pick .Values "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
  {{- with $value }}
  {{ $key }}: {{ toJson . }}
  {{- end }}
  {{- end }}
{{- end -}}
{{- end -}}

{{- define "offramp.container" -}}
{{- $values := (first .).Values -}}
name: {{ last . }}
image: {{ eq (last .) "redis" | ternary $values.redisImage $values.image | quote }}
imagePullPolicy: {{ $values.imagePullPolicy }}
resources: {{ get $values.resources (last .) | default dict | toJson }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end -}}

{{/* Given the command, the ports and probes of a service that speaks gRPC. */}}
{{- define "offramp.listener" -}}
ports:
  - {name: grpc, containerPort: 50051}
  {{- if (first .).Values.metrics }}
  - {name: metrics, containerPort: 9100}
  {{- end }}
# The kubelet's own gRPC probe has no TLS, and one in Python would hold the service's decisions up.
startupProbe:
  exec: {command: [/chart/probe, listening, "50052", {{ last . }}]}
  periodSeconds: 2
  timeoutSeconds: 30
  failureThreshold: 300
readinessProbe:
  exec: {command: [/chart/probe, serving, "50052", {{ last . }}]}
  periodSeconds: 10
  timeoutSeconds: 30
# A restart can lose tasks, so it is only for a process that has not answered for three minutes.
livenessProbe:
  exec: {command: [/chart/probe, alive, "50052", {{ last . }}]}
  periodSeconds: 60
  timeoutSeconds: 30
  failureThreshold: 4
{{- end -}}

{{/* An offramp container's variables, to which its template may add. */}}
{{- define "offramp.env" -}}
{{- $component := last . -}}
{{- with first . -}}
- {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
- {name: HOME, value: /tmp}
- {name: OFFRAMP_BS, value: "{{ .run.bs }}:50051"}
- {name: OFFRAMP_LISTEN, value: "0.0.0.0:50051"}
- {name: OFFRAMP_STATUS_PORT, value: "50052"}
- {name: OFFRAMP_LOG_FORMAT, value: {{ .Values.logFormat }}}
{{- if .Values.tls.enabled }}
- {name: OFFRAMP_TLS, value: /tls}
{{- end }}
{{- if or .Values.metrics (not .Values.tls.enabled) }}
- {name: OFFRAMP_INSECURE, value: "true"} # gRPC keeps its TLS, if it has any.
{{- end }}
{{- if .Values.metrics }}
- {name: OFFRAMP_METRICS, value: "0.0.0.0:9100"}
{{- end }}
{{- if has $component (list "bs" "watch" "rsu") }}
- {name: OFFRAMP_TESTBED, value: "{{ .Release.Namespace }}.{{ .Release.Name }}.{{ .run.id }}"}
- name: OFFRAMP_REDIS
  valueFrom: {secretKeyRef: {name: {{ .Values.redis.secret | default (print .Release.Name "-redis") | quote }}, key: url}}
{{- end }}
{{- with .Values.rules }}
- {name: OFFRAMP_RULES, value: {{ include "offramp.literal" . }}}
{{- end }}
{{- if has $component (list "rv" "watch" "bs") }}
- {name: OFFRAMP_POLICY, value: {{ include "offramp.literal" .Values.policy }}}
{{- end }}
{{- if has $component (list "rv" "watch") }}
- {name: OFFRAMP_SHARE, value: {{ include "offramp.literal" .Values.share }}}
- {name: OFFRAMP_OTHERS, value: {{ include "offramp.literal" .Values.others }}}
{{- end }}
{{- end -}}
{{- end -}}

{{/* The rest take the chart's context alone. */}}

{{- define "offramp.mounts" -}}
- {name: chart, mountPath: /chart}
- {name: tmp, mountPath: /tmp}
{{- if .Values.tls.enabled }}
- {name: tls, mountPath: /tls}
{{- end }}
{{- if or .Values.files.configMap .Values.files.claim }}
- {name: files, mountPath: /files, readOnly: true}
{{- end }}
{{- end -}}

{{- define "offramp.volumes" -}}
- {name: chart, configMap: {name: {{ .Release.Name }}-chart-{{ .run.id }}, defaultMode: 0555}}
- {name: tmp, emptyDir: {}}
{{ include "offramp.tlsVolume" . }}
{{- with .Values.files.configMap }}
- {name: files, configMap: {name: {{ quote . }}}}
{{- end }}
{{- with .Values.files.claim }}
- {name: files, persistentVolumeClaim: {claimName: {{ quote . }}, readOnly: true}}
{{- end }}
{{- end -}}

{{- define "offramp.tlsVolume" -}}
{{- if .Values.tls.enabled -}}
- {name: tls, secret: {secretName: {{ .Values.tls.secret | default (print .Release.Name "-tls") | quote }}, defaultMode: 0440}}
{{- end -}}
{{- end -}}
