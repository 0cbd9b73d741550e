#cloud-config
# A growing /scratch on Amazon Linux 2023, on a node that reports to the central service.
# Change the bucket, the server's address and the parameter's name. Besides the policy of `agentctl iam`, the role
# needs s3:GetObject on the package and ssm:GetParameter on the token: user data is no place for a secret.
# With no central service, leave out the first file and the lines about the token.
write_files:
  - path: /etc/highwater/agent.yaml
    content: |
      server:
        url: https://highwater.example.com:8470
        token_file: /etc/highwater/enrol.token
  - path: /usr/local/sbin/set-up-scratch
    permissions: "0755"
    content: |
      #!/bin/sh
      set -eu
      aws s3 cp "s3://YOUR-BUCKET/highwater-agent.$(uname -m).rpm" /var/tmp/highwater-agent.rpm

      # The disk matters more than the dashboard, so a missing token does not stop the script.
      install -m 600 /dev/null /etc/highwater/enrol.token
      aws ssm get-parameter --name /highwater/enrol-token --with-decryption --query Parameter.Value --output text \
        >/etc/highwater/enrol.token || echo "No enrolment token: this node will not report" >&2

      # At first boot, the SSM agent's update can hold rpm's lock, and dnf does not wait for it.
      retry() { for _ in $(seq 30); do "$@" && return; sleep 10; done; "$@"; }
      retry dnf install -y /var/tmp/highwater-agent.rpm
      agentctl init /scratch --owner ec2-user
runcmd:
  - [/usr/local/sbin/set-up-scratch]
