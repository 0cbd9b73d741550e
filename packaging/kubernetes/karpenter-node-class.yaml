# Nodes whose root disk starts small and grows. Change the cluster's name, the role and the bucket.
# Besides the policy of `agentctl iam`, the role needs s3:GetObject on the package.
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata:
  name: highwater
spec:
  role: YOUR-NODE-ROLE
  amiSelectorTerms:
    - alias: al2023@latest
  subnetSelectorTerms:
    - tags: {karpenter.sh/discovery: YOUR-CLUSTER}
  securityGroupSelectorTerms:
    - tags: {karpenter.sh/discovery: YOUR-CLUSTER}
  # Karpenter puts these on the volumes too. The policy lets a node enlarge only a volume that has this one.
  tags:
    highwater:grow: "true"
  blockDeviceMappings:
    - deviceName: /dev/xvda
      ebs: {volumeSize: 30Gi, volumeType: gp3, encrypted: true}
  userData: |
    #!/bin/sh
    # If a step fails, the node still joins, with a root that does not grow.
    set -eu

    # To report to the central service, uncomment these lines. The node enrols with its role: see docs/enrolment.md.
    # accept_policy: true lets the cluster's central policy set this node's limits.
    #mkdir -p /etc/highwater
    #cat >/etc/highwater/agent.yaml <<'END'
    #server:
    #  url: https://highwater.example.com:8470
    #  cluster: etl
    #  accept_policy: false
    #END

    aws s3 cp "s3://YOUR-BUCKET/highwater-agent.$(uname -m).rpm" /var/tmp/highwater-agent.rpm

    # At first boot, the SSM agent's update can hold rpm's lock, and dnf does not wait for it.
    retry() { for _ in $(seq 30); do "$@" && return; sleep 10; done; "$@"; }
    retry dnf install -y /var/tmp/highwater-agent.rpm
    agentctl adopt /
