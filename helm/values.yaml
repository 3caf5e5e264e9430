# docs/kubernetes.md explains each value.

# Built from Cordon's Dockerfile, with a tag or a digest. Required.
image: ""
imagePullSecrets: []

redis:
  # The Secret whose key `url` holds the address. Required.
  secret: ""
  # The Secret whose files appear in /etc/cordon/redis, for the address's ca=, cert= and key=.
  tlsSecret: ""

# Secrets whose keys become the worker's variables, such as ANTHROPIC_API_KEY.
secrets: []
# Variables that are not secret.
env: {}

replicas: 2
concurrency: 8
maxUsdPerRun: null
maxUsdPerDay: null
# More arguments of `cordon worker`, such as [--allow-host, packages.example.com].
args: []

# How long a worker may take to finish its steps after SIGTERM.
drainSeconds: 660

# For one worker and all its tasks.
resources:
  requests: { cpu: "2", memory: 8Gi, ephemeral-storage: 20Gi }
  limits: { memory: 8Gi, ephemeral-storage: 50Gi }

# The runtimes' default profiles forbid the namespaces and mounts that bubblewrap makes.
seccompProfile: { type: Unconfined }
appArmorProfile: { type: Unconfined }

networkPolicy:
  enabled: true
  # Egress rules, beside DNS and public HTTPS. One must lead to Redis. Required.
  egress: []
  publicHttps: true
  # The peers that may read /metrics.
  metricsFrom: []

keda:
  enabled: false
  maxReplicas: 10
  # Metadata of KEDA's redis scaler: `address` as host:port, and perhaps `databaseIndex` and `enableTLS`.
  redis: {}
  # The TriggerAuthentication that gives KEDA the password.
  authentication: ""

podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
