# Settings of highwater-agent. None is required: `agentctl init /scratch` works as it is.
# Reference: /usr/share/doc/highwater/docs/settings.md
#
# To use a line, remove the # from it and from the lines that it is nested under. Then:
#   agentctl config check && systemctl reload highwater-agent

# Record the growths that would happen, but buy nothing.
#observe_only: false

# Log each EC2 call and each command.
#debug: false

# For every mount. These are the built-in values, which are lower for / and where the kubelet keeps its data.
#defaults:
# Never grow past this size.
#  max_size: 8TiB
# Grow in time to stay within the stricter of these two, and to keep inodes free.
#  max_used: 90%
#  min_free: 10GiB
#  max_inodes_used: 90%
# Also grow in place the volumes that Highwater did not make.
#  modify_adopted: false
# Give space back once use has stayed low. Only btrfs can.
#  shrink: false

# The rest are examples.

# Also under defaults. auto grows a volume in place where it can, and else attaches one. Or: attach, modify.
# Unless it is set, a mount on one volume that has snapshots stays on that volume.
#  strategy: auto

# Serve Prometheus metrics, without authentication.
#metrics_listen: 127.0.0.1:9470

# Each mount's own settings, which overrule the defaults.
#mounts:
#  - path: /scratch
# Make the mount on first start, as for a baked image.
#    create: true
#    size: 100GiB
#    filesystem: xfs
#    owner: root:root
#    mode: 0755
# true lets the volumes outlive the instance.
#    keep: false
#    max_size: 2TiB
# Spread the data over this many volumes. auto goes by the instance's EBS bandwidth.
#    stripes: 4
# cache puts the instance's blank local disks before EBS. scratch fills them first, and a stop and start then empties the mount.
#    instance_store: cache
# New volumes take after the mount's others in whatever is not set here.
#    volume:
#      type: gp3
#      iops: 3000
#      throughput: 125
#      encrypted: true
#      instance_tags: true
#      tags:
#        team: analytics

# Report to a central service. Growth never waits for it.
#server:
#  url: https://highwater.example.com:8470
#  cluster: etl
# Without this, the node enrols with its IAM role.
#  token_file: /etc/highwater/enrol.token
# Let the cluster's central policy overrule the defaults above. It is off unless set here.
#  accept_policy: true
# The most that a policy can raise max_size to, and whether it can turn shrink on.
#  policy_max_size: 16TiB
#  policy_shrink: false
