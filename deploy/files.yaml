# A volume for large files, and a pod through which to copy them into it. Change `image` and `storage` to suit.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: large-files
spec:
  accessModes: [ReadWriteOnce] # On several nodes it must be ReadWriteMany, of a storage class that has that.
  resources: {requests: {storage: 5Gi}}
---
apiVersion: v1
kind: Pod
metadata:
  name: large-files
spec:
  automountServiceAccountToken: false
  terminationGracePeriodSeconds: 1
  securityContext: {runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000, seccompProfile: {type: RuntimeDefault}}
  containers:
    - name: files
      image: offramp:0.3.0
      command: [sleep, infinity]
      securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
      volumeMounts: [{name: files, mountPath: /files}]
  volumes:
    - {name: files, persistentVolumeClaim: {claimName: large-files}}
