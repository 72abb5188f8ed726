image:
  # No image is published. Build the Dockerfile, and push it to your registry.
  repository: sitrep
  # The chart's appVersion, if empty.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The address that people use. Without it, Sitrep works through `kubectl port-forward` on port 3000.
publicUrl: ""

# More of the settings file, as TOML. Write a secret as { env = "NAME" }, and put NAME in `secretName`.
settings: ""
# A Secret whose keys become environment variables.
secretName: ""

# Sitrep reads the cluster's state, with a role that can change nothing and read no Secret.
watch:
  enabled: true
  # Empty for the whole cluster. With a list, the role is bound only in those, and Sitrep sees no nodes.
  namespaces: []

persistence:
  # Keep it well above `maxTelemetry`, as compaction and the workspace need room too.
  size: 20Gi
  # The cluster's default, if empty. SQLite needs a block device, not a network file system.
  storageClassName: ""
maxTelemetry: 10GB

ingress:
  # Its host is that of `publicUrl`.
  enabled: false
  className: ""
  annotations: {}
  tlsSecretName: ""

resources:
  requests: { cpu: 500m, memory: 512Mi }
  limits: { memory: 2Gi }
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
