output "user_data" {
  description = "A cloud-config file. A launch template takes it through base64encode()."
  value       = local.user_data
  precondition {
    condition     = length(base64encode(local.user_data)) * 3 / 4 <= 16384
    error_message = "The user data is over EC2's limit of 16 KiB: shorten settings or server_ca_pem."
  }
}

output "settings" {
  description = "The nodes' agent.yaml, for `agentctl config check` and `agentctl iam`."
  value       = local.settings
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
