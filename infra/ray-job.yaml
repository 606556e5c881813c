# One job on a cluster of its own, which goes when it ends. See docs/clusters.md.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: harbatch
spec:
  # Exit code 3 is a finished run in which some videos failed, so it must not be tried again.
  entrypoint: sh -c 'harbatch run /job/job.yaml --address auto || test $? -eq 3'
  backoffLimit: 2  # a new attempt continues the last
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 600
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions:
      mode: token  # KubeRay keeps it in a Secret named after the cluster
    enableInTreeAutoscaling: true
    autoscalerOptions:
      version: v2
      idleTimeoutSeconds: 120
    headGroupSpec:
      serviceType: ClusterIP  # reach the dashboard with `kubectl port-forward` only
      rayStartParams:
        num-cpus: "0"  # its cores are for the driver, which commits the shards
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: head
              image: REGISTRY/harbatch:cuda
              envFrom: &credentials
                - secretRef: {name: harbatch-s3}
              resources:
                requests: {cpu: "4", memory: 16Gi}
                limits: {cpu: "4", memory: 16Gi}
              volumeMounts:
                - {name: job, mountPath: /job}
          volumes:
            - name: job
              configMap: {name: harbatch-job}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 64
        rayStartParams: {}
        template:
          spec:
            restartPolicy: Never
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: worker
                image: REGISTRY/harbatch:cuda
                envFrom: *credentials
                resources:
                  requests: {cpu: "8", memory: 24Gi, nvidia.com/gpu: "1"}
                  limits: {cpu: "8", memory: 24Gi, nvidia.com/gpu: "1"}
