# docs/reference/deployment.md explains these, and values.schema.json checks them.

# The run. A `helm upgrade` that changes anything in this part stops it, and begins another in a folder of its own.

image: offramp:0.3.0 # Built from the Dockerfile.
scenario: "" # A scenario's text, the name of one of `files`, or suite:NAME. Without it, the paper's setting.
overrides: {} # The scenario's keys, such as {rsus: {count: 5}}.
policy: dcom # A built-in one, or FILE.onnx or FILE.py:FUNCTION among `files`.
share: "" # A mixed fleet: this share of the RVs has `policy`, and the rest have `others`.
others: ""
rules: "" # Rules of your own: a FILE.py among `files`.
seed: 0
episodes: 1 # With 0, until it is stopped.
timeScale: 1
run: "" # The name of its folder under /runs. Without it, the time.

shards:
  rsu: 3
  rv: 2
  sv: 2
  cloud: 1 # Idle unless the scenario has a cloud.

files: # What every pod sees at /files: one of these, or else what the image has there.
  configMap: ""
  claim: ""

results:
  claim: "" # Without it, the chart makes one, which outlasts `helm uninstall`.

tls:
  enabled: true
  secret: "" # With ca.pem, cert.pem, key.pem and server-name. Without it, the chart makes one.

redis: # Give one of these for a Redis of your own.
  url: ""
  secret: "" # With the URL under `url`.

# The pods. A change here restarts those that it affects, and the run goes on.

redisImage: redis:7-alpine
imagePullPolicy: IfNotPresent
imagePullSecrets: []

storage: # Of the claim that the chart makes.
  size: 5Gi
  class: ""

logFormat: text
metrics: false # Serves them on port 9100 of each pod, to the whole cluster and with no login.

# There are no CPU limits, since a process that is throttled makes its decisions late.
resources:
  bs: {requests: {cpu: 200m, memory: 256Mi}}
  watch: {requests: {cpu: 100m, memory: 384Mi}}
  rsu: {requests: {cpu: 100m, memory: 128Mi}}
  rv: {requests: {cpu: 200m, memory: 256Mi}}
  sv: {requests: {cpu: 50m, memory: 128Mi}}
  cloud: {requests: {cpu: 50m, memory: 128Mi}}
  redis: {requests: {cpu: 50m, memory: 64Mi}}

user: 1000 # Also the group. With null, the cluster must assign one.
nodeSelector: {}
tolerations: []
affinity: {}
podAnnotations: {}
