# A training pod that uses its node's daemon. The image needs pretune on its PATH, and the node needs
# pretune.socket enabled.
apiVersion: v1
kind: Pod
metadata:
  name: training
spec:
  restartPolicy: Never
  containers:
    - name: training
      image: training-image
      command: [pretune, run, --no-daemon, --]
      args: [python, train.py]
      resources:
        limits: {nvidia.com/gpu: 1}
      volumeMounts:
        - {name: socket, mountPath: /run/pretune, readOnly: true}
  volumes:
    - name: socket # the folder, since the socket is a new file whenever it is bound again
      hostPath: {path: /run/pretune, type: Directory}
