# A launch template for Amazon Linux 2023 nodes with a growing /scratch, whose limits a central policy can set.
terraform {
  required_providers {
    aws = { source = "hashicorp/aws" }
  }
}

variable "bucket" {
  description = "Your S3 bucket that holds the agent's rpm."
  type        = string
}

variable "server_url" {
  description = "The central service, such as https://highwater.example.com:8470."
  type        = string
}

module "highwater" {
  source = "./.."

  name     = "etl-node"
  rpm      = { bucket = var.bucket, key = "highwater-agent.x86_64.rpm" }
  mounts   = { "/scratch" = { size = "100GiB", owner = "ec2-user" } }
  settings = { defaults = { max_size = "2TiB" } }

  server_url      = var.server_url
  cluster         = "etl"
  accept_policy   = true
  policy_max_size = "8TiB"
}

resource "aws_launch_template" "etl" {
  name          = "etl"
  image_id      = "resolve:ssm:/aws/service/ami-amazon-linux-latest/al2023-ami-kernel-default-x86_64"
  instance_type = "m6i.large"
  user_data     = base64encode(module.highwater.user_data)

  iam_instance_profile {
    name = module.highwater.instance_profile_name
  }

  # One hop keeps the role's credentials from containers on a bridge network.
  metadata_options {
    http_endpoint               = "enabled"
    http_tokens                 = "required"
    http_put_response_hop_limit = 1
  }
}

output "role_arn" {
  description = "Allow it to enrol, in the central service's settings."
  value       = module.highwater.role_arn
}

output "settings" {
  description = "The nodes' agent.yaml."
  value       = module.highwater.settings
}
