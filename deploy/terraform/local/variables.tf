variable "release" {
  description = "Any text that names the release. A new value rolls every service, and repeats both passes."
  type        = string
}

variable "folder" {
  description = "Holds the logs, the process ids and the local blob store. Keep it the same."
  type        = string
}

variable "kafka" {
  description = "The brokers, as HOST:PORT with commas between."
  type        = string
}

variable "database" {
  description = "postgresql://USER:PASSWORD@HOST/NAME"
  type        = string
  sensitive   = true
}

variable "headend" {
  description = "The headend command: a name on PATH, or an absolute path."
  type        = string
  default     = "headend"
}

variable "replicas" {
  description = "How many of each service run. With one, a roll-out is a short outage."
  type        = number
  default     = 2

  validation {
    condition     = contains(range(1, 10), var.replicas)
    error_message = "Replicas must be a whole number from 1 to 9."
  }
}

variable "base_port" {
  description = "The first of ten loopback ports for the router. Each set of replicas takes the next ten."
  type        = number
  default     = 7400

  validation {
    condition     = var.base_port >= 1 && var.base_port <= 65436 && floor(var.base_port) == var.base_port
    error_message = "The base port must be a whole number from 1 to 65436."
  }
}

variable "admin_token_file" {
  description = "An absolute path. Turns tokens on."
  type        = string
  default     = null
}

variable "key_file" {
  description = "An absolute path, from `headend key-file create`. Encrypts stored passwords and keys."
  type        = string
  default     = null
}

variable "environment" {
  description = "More variables for the services and for `headend migrate`, such as HEADEND_KAFKA_PREFIX."
  type        = map(string)
  default     = {}
}

variable "webhooks" {
  description = "By name. `secret_file` is the absolute path of the key of the signatures."
  type = map(object({
    url         = string
    secret_file = string
    schema      = optional(string, "cloud-events")
  }))
  default = {}
}

variable "canary_store" {
  description = "The blob store in which the canary makes the empty container `headend-canary`."
  type        = string
  default     = "local"
}
