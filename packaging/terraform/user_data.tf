# The user data is a shipped cloud-init example, with your package, mounts and settings in place of its own.
locals {
  example = yamldecode(file("${path.module}/../cloud-init/${var.rpm == null ? "ubuntu" : "amazon-linux-2023"}.yaml"))
  script  = one([for f in local.example.write_files : f if endswith(f.path, "/set-up-scratch")])

  # Each of these is one word for the shell, whatever it holds.
  package = { for name, text in {
    s3     = var.rpm == null ? "" : "s3://${var.rpm.bucket}/${var.rpm.key}"
    url    = var.deb == null ? "" : var.deb.url
    sha256 = var.deb == null ? "" : var.deb.sha256
  } : name => "'${replace(text, "'", "'\\''")}'" }

  install = [
    for line in split("\n", trimspace(local.script.content)) :
    startswith(line, "url=") ? "url=${local.package.url}" :
    startswith(line, "sha256=") ? "sha256=${local.package.sha256}" :
    replace(line, "\"s3://YOUR-BUCKET/highwater-agent.$(uname -m).rpm\"", local.package.s3)
    if !startswith(line, "agentctl ")
  ]

  # Adopting comes first: it buys nothing, so it is the less likely to fail and stop the script.
  commands = [for words in concat(
    [for path in var.adopt : ["adopt", path]],
    [for path, flags in var.mounts : concat(["init", path], [for flag, value in flags : "--${replace(flag, "_", "-")}=${value}"])],
  ) : "agentctl ${join(" ", [for word in words : "'${replace(word, "'", "'\\''")}'"])}"]

  ca_file = "/etc/highwater/ca.pem"
  server = merge(try(var.settings.server, {}), { for key, value in {
    url             = var.server_url
    cluster         = var.cluster
    ca_file         = var.server_ca_pem == null ? null : local.ca_file
    accept_policy   = var.accept_policy
    policy_max_size = var.policy_max_size
    policy_shrink   = var.policy_shrink
  } : key => value if value != null })
  settings = yamlencode(merge(var.settings, { for key, value in { server = local.server } : key => value if var.server_url != null }))

  user_data = "#cloud-config\n${yamlencode(merge(local.example, {
    write_files = concat(
      [{ path = "/etc/highwater/agent.yaml", content = local.settings }],
      var.server_ca_pem == null ? [] : [{ path = local.ca_file, content = var.server_ca_pem }],
      [merge(local.script, { content = join("\n", concat(local.install, local.commands, [""])) })],
    )
  }))}"
}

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
