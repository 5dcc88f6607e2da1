{{- include "offramp.prepare" . -}}
{{- $redis := list . "redis" -}}
{{- $name := print .Release.Name "-redis" -}}
{{- $tls := .Values.tls.enabled -}}
{{- if not .Values.redis.secret }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels: {{- include "offramp.selector" $redis | nindent 4 }}
data:
  {{- with .run.password }}
  {{- $query := $tls | ternary "?ssl_ca_certs=/tls/ca.pem&ssl_certfile=/tls/cert.pem&ssl_keyfile=/tls/key.pem" "" }}
  url: {{ printf "%s://:%s@%s:6379%s" ($tls | ternary "rediss" "redis") . $name $query | b64enc }}
  password: {{ b64enc . }}
  redis.conf: {{ printf "requirepass %s\n" . | b64enc }}
  {{- else }}
  url: {{ b64enc .Values.redis.url }}
  {{- end }}
{{- end }}
{{- if .run.password }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "offramp.selector" $redis | nindent 4 }}
spec:
  publishNotReadyAddresses: true
  selector: {{- include "offramp.selector" $redis | nindent 4 }}
  ports: [{name: redis, port: 6379}]
---
# It holds nothing that a restart could lose.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{- include "offramp.selector" $redis | nindent 4 }}
spec:
  replicas: 1
  strategy: {type: Recreate} # Two at once would each have a part of the subscribers.
  selector:
    matchLabels: {{- include "offramp.selector" $redis | nindent 6 }}
  template:
    {{- include "offramp.pod" $redis | nindent 4 }}
      containers:
        - {{- include "offramp.container" $redis | nindent 10 }}
          command: [redis-server, /secret/redis.conf, --save, ""]
          {{- if $tls }}
          args: [--port, "0", --tls-port, "6379", --tls-ca-cert-file, /tls/ca.pem, --tls-cert-file, /tls/cert.pem, --tls-key-file, /tls/key.pem]
          {{- end }}
          env:
            - {name: REDISCLI_AUTH, valueFrom: {secretKeyRef: {name: {{ $name }}, key: password}}}
          ports: [{name: redis, containerPort: 6379}]
          {{- range $probe, $period := dict "readinessProbe" 5 "livenessProbe" 60 }}
          {{ $probe }}:
            exec:
              command: [redis-cli, {{ if $tls }}--tls, --cacert, /tls/ca.pem, --cert, /tls/cert.pem, --key, /tls/key.pem, {{ end }}-e, ping]
            periodSeconds: {{ $period }}
            timeoutSeconds: 30
          {{- end }}
          volumeMounts:
            - {name: secret, mountPath: /secret}
            {{- if $tls }}
            - {name: tls, mountPath: /tls}
            {{- end }}
      volumes:
        - {name: secret, secret: {secretName: {{ $name }}, defaultMode: 0440}}
        {{- include "offramp.tlsVolume" . | nindent 8 }}
{{- end }}
