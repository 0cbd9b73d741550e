terraform {
  required_version = ">= 1.9"
  required_providers {
    aws = {
      source  = "hashicorp/aws"
      version = ">= 5.0"
    }
  }
}

data "aws_partition" "this" {}

resource "aws_iam_policy" "agent" {
  name        = var.name
  description = "Lets each instance grow volumes of its own."
  # That file is what `agentctl iam` prints for the default settings.
  policy = coalesce(var.policy_json, file("${path.module}/../iam/agent.json"))
  tags   = var.tags
}

resource "aws_iam_role" "node" {
  name                 = var.name
  permissions_boundary = var.permissions_boundary
  tags                 = var.tags
  assume_role_policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect    = "Allow"
      Action    = "sts:AssumeRole"
      Principal = { Service = "ec2.${data.aws_partition.this.dns_suffix}" }
    }]
  })
}

resource "aws_iam_role_policy_attachment" "agent" {
  role       = aws_iam_role.node.name
  policy_arn = aws_iam_policy.agent.arn
}

resource "aws_iam_role_policy" "package" {
  count = var.rpm == null ? 0 : 1
  name  = "package"
  role  = aws_iam_role.node.name
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect   = "Allow"
      Action   = "s3:GetObject"
      Resource = "arn:${data.aws_partition.this.partition}:s3:::${var.rpm.bucket}/${var.rpm.key}"
    }]
  })
}

resource "aws_iam_instance_profile" "node" {
  name = var.name
  role = aws_iam_role.node.name
  tags = var.tags
  # A node needs its permissions at first boot.
  depends_on = [aws_iam_role_policy_attachment.agent, aws_iam_role_policy.package]
}

output "instance_profile_name" {
  description = "For an instance or a launch template."
  value       = aws_iam_instance_profile.node.name
}

output "role_name" {
  description = "For attaching further policies."
  value       = aws_iam_role.node.name
}

output "role_arn" {
  description = "Allow it to enrol, in the central service's settings."
  value       = aws_iam_role.node.arn
}

output "policy_arn" {
  description = "For a role that you have already, such as that of EKS or AWS Batch nodes."
  value       = aws_iam_policy.agent.arn
}
