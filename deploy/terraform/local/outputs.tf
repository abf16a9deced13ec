output "client_environment" {
  description = "The variables with which `headend` commands and agents reach the cluster."
  value       = local.client_environment
}

output "console_url" {
  value = "http://${local.router.console.http}"
}

output "events_url" {
  description = "Where requests for operations are posted."
  value       = "http://${local.router.operations.http}/events"
}
