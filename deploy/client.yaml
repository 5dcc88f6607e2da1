# A pod for your own programs, with the certificate of the release `lab`. Change `image` and `secretName` to suit.
apiVersion: v1
kind: Pod
metadata:
  name: client
spec:
  automountServiceAccountToken: false
  terminationGracePeriodSeconds: 1
  securityContext: {runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000, seccompProfile: {type: RuntimeDefault}}
  containers:
    - name: client
      image: offramp:0.3.0
      command: [sleep, infinity]
      workingDir: /tmp
      env: [{name: OFFRAMP_TLS, value: /tls}]
      securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
      volumeMounts: [{name: tls, mountPath: /tls}]
  volumes:
    - {name: tls, secret: {secretName: lab-tls, defaultMode: 0440}}
