# The chart's three parts, each as a release of its own. So a failed pass never rolls the services back, and a new
# webhook does not touch them.
#
# A release whose first install fails stays in Helm and not in the state, and without `upgrade_install` would block the
# next apply.

terraform {
  required_version = ">= 1.6"

  required_providers {
    helm = {
      source  = "hashicorp/helm"
      version = "~> 3.1"
    }
  }
}

provider "helm" {
  kubernetes = {
    config_path    = pathexpand(var.kubeconfig)
    config_context = var.context
  }
}

locals {
  chart = "${path.module}/../../helm/headend"
  # The provider does not notice an edit to a chart that keeps its version.
  chart_digest = sha256(join("", [for file in sort(fileset(local.chart, "**")) : filesha256("${local.chart}/${file}")]))
  values = concat([for path in var.values_files : file(path)], [yamlencode({
    name   = var.name
    image  = var.image
    global = { chartDigest = local.chart_digest }
  })])
}

# Pass one: topics and tables.
resource "helm_release" "migration" {
  name            = "${var.name}-migration"
  namespace       = var.namespace
  chart           = local.chart
  values          = concat(local.values, [yamlencode({ parts = ["migration"] })])
  timeout         = var.timeout_seconds
  upgrade_install = true
}

resource "helm_release" "services" {
  depends_on = [helm_release.migration]

  name            = var.name
  namespace       = var.namespace
  chart           = local.chart
  values          = concat(local.values, [yamlencode({ parts = ["services"] })])
  timeout         = var.timeout_seconds
  upgrade_install = true
  wait            = true
}

# Pass two: webhooks, and then a request that goes the whole way.
resource "helm_release" "canary" {
  depends_on = [helm_release.services]

  name            = "${var.name}-canary"
  namespace       = var.namespace
  chart           = local.chart
  values          = concat(local.values, [yamlencode({ parts = ["canary"] })])
  timeout         = var.timeout_seconds
  upgrade_install = true
}
