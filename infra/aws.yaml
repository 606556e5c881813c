# Ray's cluster launcher, with spot GPU workers. Fill in the capitals; see docs/clusters.md.
cluster_name: harbatch
max_workers: 64
idle_timeout_minutes: 3
head_node_type: head

provider:
  type: aws
  region: us-east-1
  cache_stopped_nodes: false
  # The launcher's own group opens SSH alone. Nothing here opens the dashboard or Ray's ports.
  # With a VPN or a bastion, set this too, so that nodes need no public address.
  use_internal_ips: false

auth:
  ssh_user: ubuntu

docker:
  image: REGISTRY/harbatch:cuda
  container_name: harbatch
  run_options:
    - --env RAY_AUTH_MODE=token
    - --env RAY_AUTH_TOKEN_PATH=/home/ray/ray_token

# Your token, which `ray get-auth-token --generate` makes.
file_mounts:
  /home/ray/ray_token: ~/.ray/auth_token

available_node_types:
  head:
    resources: {CPU: 0}  # its cores are for the driver, which commits the shards
    node_config:
      InstanceType: m6i.2xlarge
      ImageId: AMI  # AWS's Deep Learning Base image for Ubuntu has Docker and the NVIDIA driver
      BlockDeviceMappings: &disk
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 150, VolumeType: gp3}}
      IamInstanceProfile: {Name: HEAD_PROFILE}  # s3-policy.json, and the right to start workers
  gpu:
    resources: {CPU: 8, GPU: 1}
    min_workers: 0
    max_workers: 64
    node_config:
      InstanceType: g6.2xlarge
      ImageId: AMI
      BlockDeviceMappings: *disk
      IamInstanceProfile: {Name: WORKER_PROFILE}  # s3-policy.json alone
      InstanceMarketOptions: {MarketType: spot}

# For a private image. The profiles then also need to read from ECR.
initialization_commands:
  - aws ecr get-login-password | docker login --username AWS --password-stdin REGISTRY

# The image has everything.
setup_commands: []
head_setup_commands: []

head_start_ray_commands:
  - ray stop
  - >-
    RAY_enable_autoscaler_v2=1 ray start --head --port=6379 --dashboard-host=127.0.0.1
    --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
