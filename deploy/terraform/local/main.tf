# Headend as processes of this machine, behind HAProxy on loopback.

terraform {
  required_version = ">= 1.6"
}

locals {
  folder   = abspath(pathexpand(var.folder))
  services = ["inventory", "placement", "renderer", "operations", "console"]
  # Set 0 is the router's, and each later one a replica's.
  addresses = [for set in range(var.replicas + 1) : {
    for index, service in local.services : service => {
      grpc = "127.0.0.1:${var.base_port + 10 * set + index}"
      http = "127.0.0.1:${var.base_port + 10 * set + 5 + index}"
    }
  }]
  router      = local.addresses[0]
  replicas    = slice(local.addresses, 1, var.replicas + 1)
  router_page = local.router.inventory.http

  links = {
    HEADEND_SERVER     = local.router.inventory.grpc
    HEADEND_PLACEMENT  = local.router.placement.grpc
    HEADEND_RENDERER   = local.router.renderer.grpc
    HEADEND_OPERATIONS = local.router.operations.grpc
  }
  server_environment = merge(
    local.links,
    {
      HEADEND_KAFKA      = var.kafka
      HEADEND_DATABASE   = var.database
      HEADEND_DATA       = "${local.folder}/data"
      HEADEND_PUBLIC_URL = "http://${local.router.operations.http}"
    },
    var.admin_token_file == null ? {} : { HEADEND_ADMIN_TOKEN_FILE = var.admin_token_file },
    var.key_file == null ? {} : { HEADEND_KEY_FILE = var.key_file },
    var.environment,
  )
  client_environment = merge(
    local.links,
    var.admin_token_file == null ? {} : { HEADEND_TOKEN_FILE = var.admin_token_file },
  )
  # A digest, so that the state holds no password.
  version = nonsensitive(sha256(jsonencode([var.release, var.headend, local.server_environment])))

  processes = {
    router = {
      page = local.router_page
      config = templatefile("${path.module}/haproxy.cfg.tftpl", {
        router = local.router, replicas = local.replicas, page = local.router_page
      })
    }
    sets = [for index, replica in local.replicas : [for service, address in replica : {
      name    = "${service}-${index}"
      service = service
      http    = address.http
      command = [var.headend, "serve", service, "--listen", address.grpc, "--http", address.http]
      version = local.version
    }]]
  }
}

# Pass one. Every command runs with no shell, so that no value is ever parsed as one's text.
resource "terraform_data" "migration" {
  triggers_replace = local.version

  provisioner "local-exec" {
    interpreter = [var.headend]
    command     = "migrate"
    environment = local.server_environment
  }
}

# It outlives the releases, so that only a destroy stops everything.
resource "terraform_data" "folder" {
  triggers_replace = local.folder

  provisioner "local-exec" {
    when        = destroy
    interpreter = ["python3", "${path.module}/processes.py", self.triggers_replace]
    command     = "stop"
  }
}

resource "terraform_data" "release" {
  triggers_replace = [terraform_data.migration.id, terraform_data.folder.id, sha256(jsonencode(local.processes))]

  provisioner "local-exec" {
    interpreter = ["python3", "${path.module}/processes.py", local.folder, "roll"]
    command     = jsonencode(local.processes)
    environment = local.server_environment
  }
}

# Pass two. A webhook's endpoint, and the service that calls it, must both answer by now.
resource "terraform_data" "webhook" {
  for_each         = var.webhooks
  triggers_replace = [terraform_data.release.id, sha256(jsonencode(each.value)), filesha256(each.value.secret_file)]

  provisioner "local-exec" {
    interpreter = [
      var.headend, "webhook", "create", "--replace", "--schema", each.value.schema,
      "--secret-file", each.value.secret_file, "--",
    ]
    command     = each.key
    environment = merge(local.client_environment, { HEADEND_WEBHOOK_URL = each.value.url })
  }
}

resource "terraform_data" "canary" {
  triggers_replace = [terraform_data.release.id, [for hook in terraform_data.webhook : hook.id], var.canary_store]

  provisioner "local-exec" {
    interpreter = [var.headend]
    command     = "status"
    environment = local.client_environment
  }

  provisioner "local-exec" {
    interpreter = [var.headend, "op", "submit", "--wait", "--source", "canary", "blob.container.create"]
    command     = jsonencode({ storageAccountName = var.canary_store, containerName = "headend-canary" })
    environment = local.client_environment
  }
}
