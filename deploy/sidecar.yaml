# A training pod with a daemon of its own. Give both containers the same image, with pretune on its
# PATH, so that the daemon finds the program's libraries at the same paths.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: one-gpu
spec:
  spec:
    devices:
      requests:
        - name: gpu
          exactly: {deviceClassName: gpu.nvidia.com}
---
apiVersion: v1
kind: Pod
metadata:
  name: training
spec:
  restartPolicy: Never
  # The daemon loads the libraries that a client names only if they have the same uid.
  securityContext: {runAsUser: 1000, runAsGroup: 1000, fsGroup: 1000}
  # Both containers need the same GPU. A limit of nvidia.com/gpu would give each its own.
  resourceClaims:
    - {name: gpu, resourceClaimTemplateName: one-gpu}
  initContainers:
    - name: pretuned
      image: training-image
      restartPolicy: Always # makes it a sidecar, which starts first and ends last
      command: [pretuned, --db, /var/lib/pretune/cache.db]
      env: &socket
        - {name: PRETUNE_SOCKET, value: /run/pretune/pretune.sock}
      startupProbe:
        exec: {command: [pretune, stats]}
        periodSeconds: 1
        failureThreshold: 120
      resources:
        claims: [{name: gpu}]
      volumeMounts:
        - {name: socket, mountPath: /run/pretune}
        - {name: database, mountPath: /var/lib/pretune}
  containers:
    - name: training
      image: training-image
      command: [pretune, run, --no-daemon, --cache-dir, /shared/pretune, --]
      args: [python, train.py]
      env: *socket
      resources:
        claims: [{name: gpu}]
      volumeMounts:
        - {name: socket, mountPath: /run/pretune}
        - {name: shared, mountPath: /shared}
  volumes:
    - name: socket
      emptyDir: {}
    - name: database
      emptyDir: {}
    - name: shared # what is tuned outlives the pod here
      persistentVolumeClaim: {claimName: pretune}
