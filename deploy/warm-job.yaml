# Tunes a list in an Indexed Job, and leaves the results on a shared volume. Set the image to the
# training job's, with pretune on its PATH, and the claim to a ReadWriteMany one that holds the list.
# A pod that is evicted saves what it has, and the next one goes on from there.
apiVersion: batch/v1
kind: Job
metadata:
  name: pretune-warm
spec:
  completionMode: Indexed
  completions: 8 # the same as in --shard
  parallelism: 8
  backoffLimit: 16
  template:
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 60
      containers:
        - name: warm
          image: training-image
          command: [pretune, run, --cache-dir, /shared/pretune, --db, /scratch/cache.db, --]
          args: [pretune, warm, --shard, auto/8, /shared/problems.txt]
          resources:
            requests: {cpu: 16}
            limits: {nvidia.com/gpu: 1}
          volumeMounts:
            - {name: shared, mountPath: /shared}
            - {name: scratch, mountPath: /scratch}
      volumes:
        - name: shared
          persistentVolumeClaim: {claimName: pretune}
        - name: scratch
          emptyDir: {}
