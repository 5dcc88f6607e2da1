{{- include "offramp.prepare" . -}}
{{- $bs := list . "bs" -}}
{{- $watch := list . "watch" -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}-bs
  labels: {{- include "offramp.selector" $bs | nindent 4 }}
spec:
  serviceName: {{ .Release.Name }}-pods
  replicas: 1
  podManagementPolicy: Parallel # Otherwise an upgrade would wait for the pod that it is meant to mend.
  selector:
    matchLabels: {{- include "offramp.selector" $bs | nindent 6 }}
  template:
    {{- include "offramp.pod" $bs | nindent 4 }}
      terminationGracePeriodSeconds: 120 # For the report of a run that is cut short.
      containers:
        # The observer reads the run folder, so it shares this pod.
        - {{- include "offramp.container" $watch | nindent 10 }}
          command: [/chart/play, watch, --outlast-bs, "--dashboard=127.0.0.1:8050"]
          env:
            {{- include "offramp.env" $watch | nindent 12 }}
            - {name: RUN_FOLDER, value: "/runs/{{ .run.name }}"}
          readinessProbe:
            exec: {command: [/chart/probe, listening, "8050", watch]}
            periodSeconds: 5
            timeoutSeconds: 30
          volumeMounts:
            {{- include "offramp.mounts" . | nindent 12 }}
            - {name: runs, mountPath: /runs}
        - {{- include "offramp.container" $bs | nindent 10 }}
          command: [/chart/play, bs, --stay]
          args:
            - --out=/runs/{{ .run.name }}
            - --advertise={{ .run.bs }}:50051
            - --seed={{ int64 .Values.seed }}
            - --time-scale={{ include "offramp.text" .Values.timeScale }}
            {{- with int64 .Values.episodes }}
            - --episodes={{ . }}
            {{- end }}
            {{- include "offramp.overrides" (list "" .Values.overrides) | indent 12 }}
          env:
            {{- include "offramp.env" $bs | nindent 12 }}
            {{- if not (include "offramp.isText" .) }}
            - {name: OFFRAMP_SCENARIO, value: {{ include "offramp.literal" .Values.scenario }}}
            {{- end }}
          {{- include "offramp.listener" $bs | nindent 10 }}
          volumeMounts:
            {{- include "offramp.mounts" . | nindent 12 }}
            - {name: runs, mountPath: /runs}
      volumes:
        {{- include "offramp.volumes" . | nindent 8 }}
        - name: runs
          persistentVolumeClaim: {claimName: {{ .Values.results.claim | default (print .Release.Name "-runs") | quote }}}
{{- /* Users' programs have the first name. Shards have the second, so that none ever joins another run's BS. */}}
{{- range list (print .Release.Name "-bs") .run.bs }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ . }}
  labels: {{- include "offramp.selector" $bs | nindent 4 }}
spec:
  publishNotReadyAddresses: true # A BS that is back is found at once, and also while its observer is down.
  selector:
    {{- include "offramp.selector" $bs | nindent 4 }}
    offramp/run: {{ $.run.id | quote }}
  ports: [{name: grpc, port: 50051}]
{{- end }}
{{- if not .Values.results.claim }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ .Release.Name }}-runs
  labels: {{- include "offramp.selector" $bs | nindent 4 }}
  annotations: {helm.sh/resource-policy: keep}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: {{ .Values.storage.size }}}}
  {{- with .Values.storage.class }}
  storageClassName: {{ quote . }}
  {{- end }}
{{- end }}
