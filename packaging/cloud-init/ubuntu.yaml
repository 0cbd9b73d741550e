#cloud-config
# A growing /scratch on Ubuntu or Debian, with the package from a web server of your own.
# Change the address, and copy the package's checksum from dist/SHA256SUMS.
write_files:
  # To report to the central service, uncomment this file. The node enrols with its role: see docs/enrolment.md.
  # accept_policy: true lets the cluster's central policy set this node's limits.
  #- path: /etc/highwater/agent.yaml
  #  content: |
  #    server:
  #      url: https://highwater.example.com:8470
  #      cluster: etl
  #      accept_policy: false
  - path: /usr/local/sbin/set-up-scratch
    permissions: "0755"
    content: |
      #!/bin/sh
      set -eu
      url=https://packages.example.com/highwater-agent_amd64.deb
      sha256=YOUR-CHECKSUM

      curl --fail --silent --show-error --location --retry 5 --max-time 120 --output /var/tmp/highwater-agent.deb "$url"
      echo "$sha256  /var/tmp/highwater-agent.deb" | sha256sum --check
      # At first boot, automatic updates can hold apt's locks. DPkg::Lock::Timeout would wait for only dpkg's.
      retry() { for _ in $(seq 30); do "$@" && return; sleep 10; done; "$@"; }
      export DEBIAN_FRONTEND=noninteractive
      retry apt-get update
      retry apt-get install -y /var/tmp/highwater-agent.deb
      agentctl init /scratch --mode 1777
runcmd:
  - [/usr/local/sbin/set-up-scratch]
