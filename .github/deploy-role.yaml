AWSTemplateFormatVersion: "2010-09-09"
Description: The role with which one branch of one GitHub repository deploys a Finch agent. See docs/deploying.md.

Parameters:
  Repository:
    Type: String
    AllowedPattern: "[A-Za-z0-9-]+/[A-Za-z0-9._-]+"
    ConstraintDescription: must be OWNER/NAME, in the case that GitHub shows.
    Description: The GitHub repository, as OWNER/NAME.
  OwnerId:
    Type: String
    AllowedPattern: "[0-9]+"
    Description: GitHub's number for the owner. A name can pass to someone else, and a number cannot.
  RepositoryId:
    Type: String
    AllowedPattern: "[0-9]+"
    Description: GitHub's number for the repository.
  Branch:
    Type: String
    Default: main
    AllowedPattern: "[A-Za-z0-9._/-]+"
    Description: The only branch that may deploy.
  StackPrefix:
    Type: String
    # CloudFormation cuts a long stack name short when it names a role after it.
    # It names a bucket in lower case, and IAM's ? matches either case.
    AllowedPattern: "(?=.*[a-z])[a-z?][a-z0-9?-]{0,19}"
    ConstraintDescription: must be the agent's stack name, cut to 20 characters, with ? for each capital.
    Description: The agent's stack name, cut to 20 characters, with ? for each capital.
  HasGitHubProvider:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: Whether IAM already lists GitHub as an identity provider. An account can list it only once.

Conditions:
  NeedsProvider: !Equals [!Ref HasGitHubProvider, "false"]

Resources:
  Provider:
    Type: AWS::IAM::OIDCProvider
    Condition: NeedsProvider
    # Other roles may have come to rely on it.
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Url: https://token.actions.githubusercontent.com
      ClientIdList: [sts.amazonaws.com]

  # The most that any role of the agent's stack can do, whatever its own policies say.
  # If agent/resources.yaml needs more, add it here and deploy this file again.
  Boundary:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Path: /github/
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: NamedAfterTheStack
            Effect: Allow
            Action: ["cloudwatch:*", "dynamodb:*", "events:*", "lambda:*", "logs:*", "s3:*", "secretsmanager:*", "sns:*", "sqs:*", "states:*"]
            Resource:
              - !Sub arn:${AWS::Partition}:cloudwatch:*:${AWS::AccountId}:alarm:${StackPrefix}*
              - !Sub arn:${AWS::Partition}:dynamodb:*:${AWS::AccountId}:table/${StackPrefix}*
              - !Sub arn:${AWS::Partition}:events:*:${AWS::AccountId}:rule/${StackPrefix}*
              - !Sub arn:${AWS::Partition}:lambda:*:${AWS::AccountId}:function:${StackPrefix}*
              - !Sub arn:${AWS::Partition}:logs:*:${AWS::AccountId}:log-group:${StackPrefix}*
              - !Sub arn:${AWS::Partition}:logs:*:${AWS::AccountId}:log-group:/aws/lambda/${StackPrefix}*
              - !Sub arn:${AWS::Partition}:s3:::${StackPrefix}*
              - !Sub arn:${AWS::Partition}:secretsmanager:*:${AWS::AccountId}:secret:${StackPrefix}*
              - !Sub arn:${AWS::Partition}:sns:*:${AWS::AccountId}:${StackPrefix}*
              - !Sub arn:${AWS::Partition}:sqs:*:${AWS::AccountId}:${StackPrefix}*
              - !Sub arn:${AWS::Partition}:states:*:${AWS::AccountId}:execution:${StackPrefix}*
              - !Sub arn:${AWS::Partition}:states:*:${AWS::AccountId}:stateMachine:${StackPrefix}*
          # CloudFormation leaves the stack's name out of a secret's. Nobody else can set this tag.
          - Sid: SecretsOfTheStack
            Effect: Allow
            Action: secretsmanager:*
            Resource: !Sub arn:${AWS::Partition}:secretsmanager:*:${AWS::AccountId}:secret:*
            Condition:
              StringLike:
                aws:ResourceTag/aws:cloudformation:stack-name: !Sub ${StackPrefix}*
          - Sid: ModelsQuotasAndTaskTokens
            Effect: Allow
            Action: ["bedrock:InvokeModel*", lambda:GetAccountSettings, "states:SendTask*"]
            Resource: "*"
          # Without this, a role whose trust names one of ours would let it in.
          - Sid: NoOtherRole
            Effect: Deny
            Action: sts:AssumeRole
            Resource: "*"

  Role:
    Type: AWS::IAM::Role
    Properties:
      Path: /github/
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: sts:AssumeRoleWithWebIdentity
            Principal:
              Federated: !If
                - NeedsProvider
                - !Ref Provider
                - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:oidc-provider/token.actions.githubusercontent.com
            Condition:
              StringEquals:
                token.actions.githubusercontent.com:aud: sts.amazonaws.com
                token.actions.githubusercontent.com:repository_id: !Ref RepositoryId
                token.actions.githubusercontent.com:sub:
                  - !Sub
                    - repo:${Owner}@${OwnerId}/${Name}@${RepositoryId}:ref:refs/heads/${Branch}
                    - Owner: !Select [0, !Split ["/", !Ref Repository]]
                      Name: !Select [1, !Split ["/", !Ref Repository]]
                  # A repository from before July 2026 sends only names here. repository_id keeps a namesake out.
                  - !Sub repo:${Repository}:ref:refs/heads/${Branch}
      # It has all that the boundary allows, so a role that it makes can give it nothing new.
      ManagedPolicyArns: [!Ref Boundary]
      Policies:
        - PolicyName: deploy
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: Stacks
                Effect: Allow
                Action: cloudformation:*
                Resource: !Sub arn:${AWS::Partition}:cloudformation:*:${AWS::AccountId}:stack/${StackPrefix}*
              - Sid: Sam
                Effect: Allow
                Action: [cloudformation:CreateChangeSet]
                Resource: !Sub arn:${AWS::Partition}:cloudformation:*:aws:transform/Serverless-2016-10-31
              - Sid: FindSamsBucket
                Effect: Allow
                Action: [cloudformation:DescribeStacks, s3:GetBucketLocation, s3:ListBucket, s3:ListBucketVersions]
                Resource:
                  - !Sub arn:${AWS::Partition}:cloudformation:*:${AWS::AccountId}:stack/aws-sam-cli-managed-default/*
                  - !Sub arn:${AWS::Partition}:s3:::aws-sam-cli-managed-default-*
              - Sid: UploadsAndReleases
                Effect: Allow
                Action: [s3:AbortMultipartUpload, "s3:DeleteObject*", s3:GetObject, s3:GetObjectVersion, s3:PutObject]
                Resource: !Sub arn:${AWS::Partition}:s3:::aws-sam-cli-managed-default-*/${StackPrefix}*
              # Every agent in a region has these two names. A version cannot be changed once it is published.
              - Sid: Layers
                Effect: Allow
                Action: [lambda:DeleteLayerVersion, lambda:GetLayerVersion, lambda:PublishLayerVersion]
                Resource:
                  - !Sub arn:${AWS::Partition}:lambda:*:${AWS::AccountId}:layer:AgentLayer*
                  - !Sub arn:${AWS::Partition}:lambda:*:${AWS::AccountId}:layer:RuntimeLayer*
              - Sid: Gateway
                Effect: Allow
                Action: apigateway:*
                Resource: !Sub arn:${AWS::Partition}:apigateway:*::/*
                Condition:
                  StringLike:
                    aws:ResourceTag/aws:cloudformation:stack-name: !Sub ${StackPrefix}*
              - Sid: ReadWhatHasNoName
                Effect: Allow
                Action:
                  - cloudformation:DescribeType
                  - cloudwatch:DescribeAlarms
                  - logs:DescribeIndexPolicies
                  - logs:DescribeLogGroups
                  - logs:DescribeResourcePolicies
                  - secretsmanager:GetRandomPassword
                  - states:ValidateStateMachineDefinition
                Resource: "*"
              - Sid: GiveRightsOnlyWithinTheBoundary
                Effect: Allow
                Action:
                  - iam:AttachRolePolicy
                  - iam:CreateRole
                  - iam:DeleteRolePolicy
                  - iam:DetachRolePolicy
                  - iam:PutRolePermissionsBoundary
                  - iam:PutRolePolicy
                  - iam:UpdateAssumeRolePolicy
                Resource: !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role/${StackPrefix}*
                Condition:
                  StringEquals:
                    iam:PermissionsBoundary: !Ref Boundary
              - Sid: Roles
                Effect: Allow
                Action:
                  - iam:DeleteRole
                  - iam:GetRole
                  - iam:GetRolePolicy
                  - iam:ListAttachedRolePolicies
                  - iam:ListRolePolicies
                  - iam:PassRole
                  - iam:TagRole
                  - iam:UntagRole
                  - iam:UpdateRole
                  - iam:UpdateRoleDescription
                Resource: !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role/${StackPrefix}*
              # For a managed policy in agent/resources.yaml, as the Bedrock examples have.
              - Sid: Policies
                Effect: Allow
                Action:
                  - iam:CreatePolicy
                  - iam:CreatePolicyVersion
                  - iam:DeletePolicy
                  - iam:DeletePolicyVersion
                  - iam:GetPolicy
                  - iam:GetPolicyVersion
                  - iam:ListEntitiesForPolicy
                  - iam:ListPolicyVersions
                Resource: !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:policy/${StackPrefix}*
              - Sid: ReadTheBoundary
                Effect: Allow
                Action: [iam:GetPolicy, iam:GetPolicyVersion]
                Resource: !Ref Boundary
              # StackPrefix could match these too.
              - Sid: NeverItself
                Effect: Deny
                NotAction: [iam:GetPolicy, iam:GetPolicyVersion]
                Resource:
                  - !Ref AWS::StackId
                  - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:policy/github/*
                  - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role/github/*

Outputs:
  RoleArn:
    Description: The value of the repository's variable AWS_DEPLOY_ROLE.
    Value: !GetAtt Role.Arn
  BoundaryArn:
    Description: The value of the agent's parameter RoleBoundary.
    Value: !Ref Boundary
