AWSTemplateFormatVersion: "2010-09-09"
Description: A role and a launch template for Amazon Linux 2023 nodes with a disk that Highwater grows.

Parameters:
  PackageBucket:
    Type: String
    Description: Your S3 bucket that holds the agent's rpm.
    AllowedPattern: "[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]"
  PackageKey:
    Type: String
    Description: The rpm's key. Its architecture must be that of the image.
    Default: highwater-agent.x86_64.rpm
    AllowedPattern: "[A-Za-z0-9/._+~-]+"
  Image:
    Type: AWS::SSM::Parameter::Value<AWS::EC2::Image::Id>
    Description: For Graviton, end it in arm64.
    Default: /aws/service/ami-amazon-linux-latest/al2023-ami-kernel-default-x86_64
  InstanceType:
    Type: String
    Default: m6i.large
  MountPoint:
    Type: String
    Default: /scratch
    AllowedPattern: "(/[A-Za-z0-9._-]+)+"
  Size:
    Type: String
    Description: The first size.
    Default: 100GiB
    AllowedPattern: "[0-9]+ ?[GT](iB)?"
  MaxSize:
    Type: String
    Description: The mount never grows past this, unless AcceptPolicy lets a central policy change it.
    Default: 8TiB
    AllowedPattern: "[0-9]+ ?[GT](iB)?"
  ServerUrl:
    Type: String
    Description: The central service, such as https://highwater.example.com:8470. Nodes enrol with their role, which it must allow. Empty for none.
    Default: ""
    AllowedPattern: "(https://[A-Za-z0-9.:/_~-]+)?"
  Cluster:
    Type: String
    Description: The nodes' cluster at the central service.
    Default: ""
    AllowedPattern: "[A-Za-z0-9 ._-]{0,128}"
  AcceptPolicy:
    Type: String
    Description: Let the cluster's central policy set the mount's limits.
    Default: "false"
    AllowedValues: ["false", "true"]
  PolicyMaxSize:
    Type: String
    Description: The most that a central policy can raise MaxSize to. Empty for no cap.
    Default: ""
    AllowedPattern: "([0-9]+ ?[GT](iB)?)?"

Rules:
  PolicyNeedsAServer:
    RuleCondition: !Equals [!Ref AcceptPolicy, "true"]
    Assertions:
      - Assert: !Not [!Equals [!Ref ServerUrl, ""]]
        AssertDescription: AcceptPolicy needs ServerUrl.

Conditions:
  Reports: !Not [!Equals [!Ref ServerUrl, ""]]
  NamesCluster: !Not [!Equals [!Ref Cluster, ""]]
  CapsPolicy: !Not [!Equals [!Ref PolicyMaxSize, ""]]

Resources:
  # What `agentctl iam` prints for the default settings.
  AgentPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Lets each instance grow volumes of its own.
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: Read
            Effect: Allow
            Action:
              - ec2:DescribeInstanceTypes
              - ec2:DescribeSnapshots
              - ec2:DescribeVolumes
              - ec2:DescribeVolumesModifications
              - ec2:GetEbsDefaultKmsKeyId
            Resource: ["*"]
          - Sid: CreateOwnVolumes
            Effect: Allow
            Action:
              - ec2:CreateVolume
            Resource:
              - "arn:*:ec2:*:*:volume/*"
            Condition:
              StringEquals:
                aws:RequestTag/highwater:managed: "true"
                aws:RequestTag/highwater:owner: "${ec2:SourceInstanceARN}"
          - Sid: TagOnCreation
            Effect: Allow
            Action:
              - ec2:CreateTags
            Resource:
              - "arn:*:ec2:*:*:volume/*"
            Condition:
              StringEquals:
                ec2:CreateAction: CreateVolume
          - Sid: UseOwnVolumes
            Effect: Allow
            Action:
              - ec2:AttachVolume
              - ec2:DeleteVolume
              - ec2:DetachVolume
              - ec2:ModifyVolume
            Resource:
              - "arn:*:ec2:*:*:volume/*"
            Condition:
              StringEquals:
                aws:ResourceTag/highwater:owner: "${ec2:SourceInstanceARN}"
          - Sid: KeepOwnVolumes
            Effect: Allow
            Action:
              - ec2:CreateTags
            Resource:
              - "arn:*:ec2:*:*:volume/*"
            Condition:
              ForAllValues:StringEquals:
                aws:TagKeys:
                  - highwater:lifecycle
              StringEquals:
                aws:RequestTag/highwater:lifecycle: keep
                aws:ResourceTag/highwater:owner: "${ec2:SourceInstanceARN}"
          - Sid: UseOwnInstance
            Effect: Allow
            Action:
              - ec2:AttachVolume
              - ec2:DetachVolume
              - ec2:ModifyInstanceAttribute
            Resource:
              - "arn:*:ec2:*:*:instance/*"
            Condition:
              StringLike:
                aws:userid: "*:${ec2:InstanceID}"
              StringNotEqualsIgnoreCase:
                ec2:Attribute:
                  - disableApiStop
                  - disableApiTermination
                  - ebsOptimized
                  - enaSupport
                  - groupSet
                  - instanceInitiatedShutdownBehavior
                  - instanceType
                  - kernel
                  - ramdisk
                  - sourceDestCheck
                  - sriovNetSupport
                  - userData
          - Sid: FlagAttachedVolumes
            Effect: Allow
            Action:
              - ec2:ModifyInstanceAttribute
            Resource:
              - "arn:*:ec2:*:*:volume/*"
          - Sid: GrowMarkedVolumes
            Effect: Allow
            Action:
              - ec2:ModifyVolume
            Resource:
              - "arn:*:ec2:*:*:volume/*"
            Condition:
              StringEquals:
                "aws:ResourceTag/highwater:grow": "true"
          # The account's default key for EBS can be any key.
          - Sid: UseAnyKeyThroughEC2
            Effect: Allow
            Action:
              - kms:Decrypt
              - kms:DescribeKey
              - kms:GenerateDataKeyWithoutPlaintext
              - kms:ReEncrypt*
            Resource:
              - "arn:*:kms:*:*:key/*"
            Condition:
              StringLike:
                kms:ViaService: ec2.*.amazonaws.com
          - Sid: GrantAnyKeyThroughEC2
            Effect: Allow
            Action:
              - kms:CreateGrant
            Resource:
              - "arn:*:kms:*:*:key/*"
            Condition:
              Bool:
                kms:GrantIsForAWSResource: "true"
              StringLike:
                kms:ViaService: ec2.*.amazonaws.com

  Role:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: sts:AssumeRole
            Principal:
              Service: !Sub ec2.${AWS::URLSuffix}
      ManagedPolicyArns:
        - !Ref AgentPolicy
      Policies:
        - PolicyName: package
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: s3:GetObject
                Resource: !Sub arn:${AWS::Partition}:s3:::${PackageBucket}/${PackageKey}

  Profile:
    Type: AWS::IAM::InstanceProfile
    Properties:
      Roles:
        - !Ref Role

  LaunchTemplate:
    Type: AWS::EC2::LaunchTemplate
    Properties:
      LaunchTemplateData:
        ImageId: !Ref Image
        InstanceType: !Ref InstanceType
        IamInstanceProfile:
          Arn: !GetAtt Profile.Arn
        # One hop keeps the role's credentials from containers on a bridge network.
        MetadataOptions:
          HttpEndpoint: enabled
          HttpTokens: required
          HttpPutResponseHopLimit: 1
        UserData:
          Fn::Base64: !Sub
            - |
              #!/bin/sh
              set -eu
              ${WriteSettings}aws s3 cp 's3://${PackageBucket}/${PackageKey}' /var/tmp/highwater-agent.rpm
              # At first boot, the SSM agent's update can hold rpm's lock, and dnf does not wait for it.
              retry() { for _ in $(seq 30); do "$@" && return; sleep 10; done; "$@"; }
              retry dnf install -y /var/tmp/highwater-agent.rpm
              agentctl init '${MountPoint}' --size '${Size}'${MaxSizeFlag} --mode 1777
            # A flag of init would overrule the central policy, which overrules only the defaults.
            - MaxSizeFlag: !If [Reports, "", !Sub " --max-size '${MaxSize}'"]
              WriteSettings: !If
                - Reports
                - !Sub
                  - |
                    mkdir -p /etc/highwater
                    cat >/etc/highwater/agent.yaml <<'END'
                    defaults:
                      max_size: ${MaxSize}
                    server:
                      url: '${ServerUrl}'
                      accept_policy: ${AcceptPolicy}${ClusterLine}${CapLine}
                    END
                  - ClusterLine: !If [NamesCluster, !Sub "\n  cluster: '${Cluster}'", ""]
                    CapLine: !If [CapsPolicy, !Sub "\n  policy_max_size: ${PolicyMaxSize}", ""]
                - ""

Outputs:
  LaunchTemplateId:
    Value: !Ref LaunchTemplate
  LaunchTemplateVersion:
    Value: !GetAtt LaunchTemplate.LatestVersionNumber
  RoleName:
    Value: !Ref Role
  RoleArn:
    Description: Allow it to enrol, in the central service's settings.
    Value: !GetAtt Role.Arn
  AgentPolicyArn:
    Description: Attach it to a role that you have already, such as that of AWS Batch's instances.
    Value: !Ref AgentPolicy
