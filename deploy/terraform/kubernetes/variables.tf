variable "context" {
  description = "The context in the kubeconfig. It has no default, so that a release never goes to whichever is current."
  type        = string
}

variable "image" {
  description = "The image built from deploy/Dockerfile, with its tag. A new one is a new release."
  type        = string
}

variable "values_files" {
  description = "Paths of files with the chart's values. Later ones win."
  type        = list(string)
}

variable "kubeconfig" {
  type    = string
  default = "~/.kube/config"
}

variable "namespace" {
  description = "It must exist, and hold the Secrets that the values name."
  type        = string
  default     = "headend"
}

variable "name" {
  description = "Begins the name of every object."
  type        = string
  default     = "headend"
}

variable "timeout_seconds" {
  description = "For each pass, and for the roll-out between them."
  type        = number
  default     = 600
}
