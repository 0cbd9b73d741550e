variable "name" {
  description = "The name of the role, its policy and the instance profile."
  type        = string
  default     = "highwater-node"
  nullable    = false
}

variable "rpm" {
  description = "For Amazon Linux 2023: where the agent's rpm is in S3."
  type        = object({ bucket = string, key = string })
  default     = null
  validation {
    condition     = (var.rpm == null) != (var.deb == null)
    error_message = "Give either rpm or deb."
  }
  validation {
    condition     = var.rpm == null || can(regex("^[a-z0-9][a-z0-9.-]+/[^*?$]+$", "${var.rpm.bucket}/${var.rpm.key}"))
    error_message = "Give the bucket's name without s3://, and a key without *, ? or $, which IAM would expand."
  }
}

variable "deb" {
  description = "For Ubuntu or Debian: the URL of the agent's deb, and its checksum from dist/SHA256SUMS."
  type        = object({ url = string, sha256 = string })
  default     = null
  validation {
    condition     = var.deb == null || can(regex("^[0-9a-fA-F]{64} https?://\\S+$", "${var.deb.sha256} ${var.deb.url}"))
    error_message = "Give a url that begins with https:// or http://, and a sha256 of 64 hexadecimal digits."
  }
}

variable "mounts" {
  description = "The mounts to create: for each path, the flags of `agentctl init`."
  type        = map(map(string))
  default     = { "/scratch" = { mode = "1777" } }
  nullable    = false
  validation {
    condition     = alltrue([for path in keys(var.mounts) : startswith(path, "/")])
    error_message = "A mount's path must begin with /."
  }
}

variable "adopt" {
  description = "Mounts that the instance already has, such as /, to grow too."
  type        = list(string)
  default     = []
  nullable    = false
  validation {
    condition     = alltrue([for path in var.adopt : startswith(path, "/")])
    error_message = "A mount's path must begin with /."
  }
}

variable "settings" {
  description = "Any other settings of agent.yaml, as an object."
  type        = any
  default     = {}
  nullable    = false
  validation {
    condition     = can(keys(var.settings))
    error_message = "The settings are an object: pass a file through yamldecode()."
  }
  validation {
    condition     = length(setintersection(try(keys(var.settings.server), []), ["url", "accept_policy", "policy_shrink"])) == 0
    error_message = "Use the variables server_url, accept_policy and policy_shrink in place of those keys under server."
  }
  validation {
    condition     = var.policy_json != null || !can(regex("(?i)(instance.tags|modify.adopted)\":\"?(true|yes|on)", jsonencode(var.settings)))
    error_message = "With instance_tags or modify_adopted, the default policy is not enough: set policy_json to what `agentctl iam FILE` prints."
  }
}

variable "server_url" {
  description = "The central service. Nodes enrol with their role, which it must allow."
  type        = string
  default     = null
  validation {
    condition     = var.server_url == null || can(regex("^https://\\S+$", var.server_url)) || can(var.settings.server.allow_http)
    error_message = "The server_url must begin with https://."
  }
  validation {
    condition     = var.server_url != null || !var.accept_policy
    error_message = "With accept_policy, give server_url too."
  }
}

variable "server_ca_pem" {
  description = "The certificate of the central service's CA, if that is private."
  type        = string
  default     = null
}

variable "cluster" {
  description = "The nodes' cluster at the central service."
  type        = string
  default     = null
  validation {
    condition     = var.cluster == null || can(regex("^\\P{Cc}{1,128}$", var.cluster))
    error_message = "A cluster's name is one line of at most 128 characters."
  }
}

variable "accept_policy" {
  description = "Let the cluster's central policy overrule the settings' defaults."
  type        = bool
  default     = false
  nullable    = false
}

variable "policy_max_size" {
  description = "The most that a central policy can raise max_size to, such as 4TiB."
  type        = string
  default     = null
}

variable "policy_shrink" {
  description = "Let a central policy turn shrink on."
  type        = bool
  default     = false
  nullable    = false
}

variable "policy_json" {
  description = "The IAM policy that `agentctl iam FILE` prints for your settings. By default, that for the default settings."
  type        = string
  default     = null
}

variable "permissions_boundary" {
  description = "The ARN of the role's permissions boundary."
  type        = string
  default     = null
}

variable "tags" {
  description = "Tags of the role, its policy and the instance profile."
  type        = map(string)
  default     = {}
}
