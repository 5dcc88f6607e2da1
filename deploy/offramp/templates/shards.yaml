{{- include "offramp.prepare" . -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-pods
  labels: {{- include "offramp.selector" (list . "") | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- include "offramp.selector" (list . "") | nindent 4 }}
{{- $commands := dict "rsu" (list "rsu") "cloud" (list "cloud") "rv" (list "vehicle" "--role=request") "sv" (list "vehicle" "--role=service") }}
{{- range $kind, $command := $commands }}
{{- $shard := list $ $kind }}
{{- $count := get $.Values.shards $kind | int }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $.Release.Name }}-{{ $kind }}
  labels: {{- include "offramp.selector" $shard | nindent 4 }}
spec:
  serviceName: {{ $.Release.Name }}-pods
  replicas: {{ $count }}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "offramp.selector" $shard | nindent 6 }}
  template:
    {{- include "offramp.pod" $shard | nindent 4 }}
      containers:
        - {{- include "offramp.container" $shard | nindent 10 }}
          command: {{ prepend $command "/chart/play" | toJson }}
          env:
            {{- include "offramp.env" $shard | nindent 12 }}
            - {name: SHARDS, value: "{{ $count }}"}
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
          {{- include "offramp.listener" (list $ (first $command)) | nindent 10 }}
          volumeMounts: {{- include "offramp.mounts" $ | nindent 12 }}
      volumes: {{- include "offramp.volumes" $ | nindent 8 }}
{{- end }}
