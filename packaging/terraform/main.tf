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
