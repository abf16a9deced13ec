# Begins the name of every object, as in headend-inventory.
name: headend

# Required: the image that you built from deploy/Dockerfile, with its tag.
image: ""
imagePullSecrets: []

# Required: the brokers, as HOST:PORT with commas between.
kafka: ""

# The names of Secrets that you make. The chart holds no password, and makes none.
secrets:
  # With the keys `database` (a postgresql:// URL) and `admin-token`.
  main: headend
  # With the keys tls.crt, tls.key and ca.crt.
  tls: headend-tls
  # Optional. Its keys become files in /etc/headend/files, everywhere but in the console.
  files: ""
  # Optional. With the key headend.keys, from `headend key-file create`: it encrypts stored passwords and keys.
  keys: ""

# Signing in with OpenID Connect: the keys of the file in docs/sign-in.md, apart from its two paths.
#   {issuer: "https://login.example.com", client_id: headend, roles: {headend-admins: admin}}
oidc: {}
oidcSecrets:
  # For a confidential client: a Secret with the key `client-secret`. Only the console gets it.
  client: ""
  # For a provider with a private authority: a Secret with the key ca.crt.
  ca: ""

# Variables for `headend migrate` and every service, such as HEADEND_KAFKA_PASSWORD_FILE.
env: {}

# What this release holds. Terraform installs each as a release of its own.
parts:
  - migration # pass one
  - services
  - canary # pass two, which registers the webhooks first

# By name. Each Secret has the keys `url` and `secret`.
#   workflow: {secret: workflow-webhook, schema: cloud-events}
webhooks: {}
# The blob store in which the canary makes the empty container `headend-canary`.
canaryStore: local

nodeSelector: {}
tolerations: []

inventory:
  replicas: 2
  env: {}
  resources:
    requests: {cpu: 500m, memory: 512Mi}
  service: {type: ClusterIP, annotations: {}}

placement:
  replicas: 2
  env: {}
  resources:
    requests: {cpu: 500m, memory: 1Gi}
  service: {type: ClusterIP, annotations: {}}

# HAProxy, which sends placement's callers to the replica that leads.
router:
  image: haproxy:3.2
  replicas: 2
  resources:
    requests: {cpu: 50m, memory: 128Mi}

renderer:
  replicas: 2
  env: {}
  resources:
    requests: {cpu: 500m, memory: 1Gi}
  service: {type: ClusterIP, annotations: {}}

operations:
  replicas: 2
  env: {}
  resources:
    requests: {cpu: "1", memory: 1Gi}
  service: {type: ClusterIP, annotations: {}}
  # Where others reach its web port. Signed URLs of a local store begin with it.
  publicUrl: ""
  # One of the next two is required, since replicas must see the same blobs.
  # A ReadWriteMany claim for the store `local`, which user 10001 can write and whose file locks hold across nodes.
  storeClaim: ""
  # A Secret with the key stores.yaml. Without a claim, `local` is read-only: set canaryStore to one of yours.
  storesSecret: ""
  # A ConfigMap with the key transforms.yaml. It is read when a pod starts.
  transformsConfigMap: ""
  # For stores with `credentials: ambient`.
  serviceAccountName: ""
  podLabels: {}

console:
  replicas: 2
  env: {}
  resources:
    requests: {cpu: 100m, memory: 256Mi}
  service: {type: ClusterIP, annotations: {}}
  # The names under which browsers open it.
  hosts: []
  # A Secret whose key `token` is a read-only token, for /play and /publish.
  tokenSecret: ""
