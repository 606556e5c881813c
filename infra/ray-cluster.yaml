# A standing cluster for `harbatch submit`, with no GPU until a job asks. See docs/clusters.md.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: harbatch
spec:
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
