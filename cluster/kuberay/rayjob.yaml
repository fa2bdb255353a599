# One sweep on a cluster of its own, which is deleted afterwards. If the head is lost, KubeRay makes a new
# cluster and runs the same command, which carries on from the run folder.
# It needs KubeRay 1.6 or later, and a Secret `soundfold-credentials`: see docs/cluster.md.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: soundfold-sweep
spec:
  entrypoint: >-
    python /opt/soundfold/jobs/nested_cv.py getnetupam-ablation
    data.root=s3://my-bucket/library cluster.gpus_per_trial=0.5
    --out s3://my-bucket/runs/ablation
  submissionMode: SidecarMode # Submitted from within the head's pod, so no other pod needs to reach it.
  backoffLimit: 3
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 600
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions:
      mode: token
    enableInTreeAutoscaling: true
    autoscalerOptions:
      version: v2 # It tells soundfold when no group could ever run a trial.
      idleTimeoutSeconds: 300
    headGroupSpec:
      serviceType: ClusterIP
      rayStartParams:
        num-cpus: "0" # The head drives, and trains nothing.
      template:
        metadata:
          labels: &labels
            soundfold/ray: "true"
        spec:
          restartPolicy: Never
          securityContext: &user
            runAsNonRoot: true
            runAsUser: 1000
            fsGroup: 1000
          containers:
            - name: ray-head
              image: &image registry.example.org/soundfold:0.2.0
              envFrom: &credentials
                - secretRef: {name: soundfold-credentials}
              resources:
                requests: {cpu: "4", memory: 32Gi}
                limits: {cpu: "4", memory: 32Gi}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 8
        rayStartParams: {}
        template:
          metadata:
            labels: *labels
          spec:
            restartPolicy: Never
            securityContext: *user
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: ray-worker
                image: *image
                envFrom: *credentials
                env:
                  - {name: SOUNDFOLD_CACHE, value: /cache}
                  - {name: SOUNDFOLD_CACHE_GB, value: "90"}
                resources:
                  requests: {cpu: "6", memory: 32Gi, nvidia.com/gpu: 1}
                  limits: {cpu: "6", memory: 32Gi, nvidia.com/gpu: 1}
                volumeMounts:
                  - {name: cache, mountPath: /cache}
            volumes:
              - name: cache
                emptyDir: {sizeLimit: 100Gi}
