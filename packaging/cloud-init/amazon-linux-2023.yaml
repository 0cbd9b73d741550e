#cloud-config
# A growing /scratch on Amazon Linux 2023, on a node that reports to the central service.
# Change the bucket, the server's address and the cluster. Besides the policy of `agentctl iam`, the role needs s3:GetObject
# on the package. The node enrols with that role, which the server must allow: see docs/enrolment.md.
# With no central service, leave out the first file.
write_files:
  - path: /etc/highwater/agent.yaml
    content: |
      server:
        url: https://highwater.example.com:8470
        cluster: etl
        # true lets the cluster's central policy set this node's limits.
        accept_policy: false
  - path: /usr/local/sbin/set-up-scratch
    permissions: "0755"
    content: |
      #!/bin/sh
      set -eu
      aws s3 cp "s3://YOUR-BUCKET/highwater-agent.$(uname -m).rpm" /var/tmp/highwater-agent.rpm

      # At first boot, the SSM agent's update can hold rpm's lock, and dnf does not wait for it.
      retry() { for _ in $(seq 30); do "$@" && return; sleep 10; done; "$@"; }
      retry dnf install -y /var/tmp/highwater-agent.rpm
      agentctl init /scratch --owner ec2-user
runcmd:
  - [/usr/local/sbin/set-up-scratch]
