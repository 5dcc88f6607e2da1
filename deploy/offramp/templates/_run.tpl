{{/*
Checks the values, and sets `.run` to what all templates must agree on. Whatever is drawn or dated here is taken
from the cluster if it is there already, so that an upgrade keeps it.
*/}}
{{- define "offramp.prepare" -}}
{{- if not .run -}}
  {{- include "offramp.check" . -}}
  {{- $release := .Release.Name -}}
  {{- $namespace := .Release.Namespace -}}

  {{- $plan := pick .Values "image" "scenario" "overrides" "policy" "share" "others" "rules" "seed" "episodes" "timeScale" "run" "shards" "files" "results" "tls" "redis" -}}
  {{- with .Values.files.configMap -}}
    {{- $_ := set $plan "content" (pick (lookup "v1" "ConfigMap" $namespace .) "data" "binaryData") -}}
  {{- end -}}
  {{- $digest := toJson $plan | sha256sum | trunc 16 -}}
  {{- $last := (lookup "v1" "ConfigMap" $namespace (print $release "-run")).data | default dict -}}
  {{- $name := include "offramp.text" .Values.run | default (dateInZone "20060102-150405" now "UTC") -}}
  {{- if eq (toString $last.plan) $digest -}}
    {{- $name = $last.name -}}
  {{- else if eq (toString $last.name) $name -}}
    {{- fail (printf "the run `%s` was begun with other values or files; give `run` a new name" $name) -}}
  {{- end -}}
  {{- $id := print $name $digest | sha256sum | trunc 8 -}}

  {{- $tls := dict -}}
  {{- if and .Values.tls.enabled (not .Values.tls.secret) -}}
    {{- $tls = (lookup "v1" "Secret" $namespace (print $release "-tls")).data -}}
    {{- if not $tls -}}
      {{- /* The authority's key is kept nowhere, so no second certificate can be made. */ -}}
      {{- $authority := genCA (print "offramp " $release) 3650 -}}
      {{- $own := genSignedCert "offramp" nil (list "offramp" (print $release "-redis")) 3650 $authority -}}
      {{- $tls = dict "ca.pem" (b64enc $authority.Cert) "cert.pem" (b64enc $own.Cert) "key.pem" (b64enc $own.Key) "server-name" (b64enc "offramp") -}}
    {{- end -}}
  {{- end -}}

  {{- $password := "" -}}
  {{- if not (or .Values.redis.url .Values.redis.secret) -}}
    {{- $password = lookup "v1" "Secret" $namespace (print $release "-redis") | dig "data" "password" "" | b64dec | default (randAlphaNum 32) -}}
  {{- end -}}

  {{- $_ := set . "run" (dict "name" $name "plan" $digest "id" $id "bs" (print $release "-bs-" $id) "tls" $tls "password" $password) -}}
{{- end -}}
{{- end -}}

{{/* What values.schema.json cannot say clearly. */}}
{{- define "offramp.check" -}}
{{- if not (regexMatch "^[a-z][a-z0-9-]{0,39}$" .Release.Name) -}}
  {{- fail "the release's name begins those of its Services, so it must start with a letter, and have no dot and 40 characters at most" -}}
{{- end -}}
{{- with .Values -}}
  {{- if and .files.configMap .files.claim }}{{ fail "give files.configMap or files.claim, not both" }}{{ end -}}
  {{- if and .redis.url .redis.secret }}{{ fail "give redis.url or redis.secret, not both" }}{{ end -}}
  {{- if and .redis.url (not (regexMatch "(?i)^\\s*rediss?://" .redis.url)) }}{{ fail "redis.url must be a URL such as redis://:PASSWORD@HOST:PORT" }}{{ end -}}
  {{- if and .tls.secret (not .tls.enabled) }}{{ fail "tls.secret is of no use with tls.enabled=false" }}{{ end -}}
  {{- if ne (empty (toString .share)) (empty .others) }}{{ fail "give share and others together" }}{{ end -}}
  {{- if or (lt (float64 .timeScale) 0.01) (gt (float64 .timeScale) 1000.0) }}{{ fail "timeScale must be between 0.01 and 1000" }}{{ end -}}
  {{- if gt (len .scenario) 500000 }}{{ fail "a scenario's text may have 500 kB; put a larger one among the files, and give its name" }}{{ end -}}
{{- end -}}
{{- end -}}

{{/* Not empty if `scenario` is a scenario's text, and not its name. */}}
{{- define "offramp.isText" -}}
{{- if regexMatch "[\\n{]|: " .Values.scenario }}true{{ end -}}
{{- end -}}

{{/* Given a prefix and a map, the --set options for its leaves, as items of a list. */}}
{{- define "offramp.overrides" -}}
{{- $prefix := first . -}}
{{- range $key, $value := last . -}}
  {{- if and (kindIs "map" $value) $value -}}
    {{- include "offramp.overrides" (list (print $prefix $key ".") $value) -}}
  {{- else }}
- {{ include "offramp.literal" (print "--set=" $prefix $key "=" (include "offramp.text" $value)) }}
  {{- end -}}
{{- end -}}
{{- end -}}

{{/* A value as text. Helm holds a file's numbers as floats, and would print 20270102 as 2.0270102e+07. */}}
{{- define "offramp.text" -}}
{{- kindIs "string" . | ternary . (toRawJson .) -}}
{{- end -}}

{{/* Kubernetes would expand $(NAME) in an argument or a variable. */}}
{{- define "offramp.literal" -}}
{{- include "offramp.text" . | replace "$" "$$" | toJson -}}
{{- end -}}
