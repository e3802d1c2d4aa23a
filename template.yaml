AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: A Finch Agent Market provider. Edit agent/ and samconfig.toml, not this file.

Parameters:
  Wire:
    Type: String
    Default: finch_v2
    AllowedValues: [finch_v2, agenton_v0]
    Description: The protocol family that Finch shows for your service.
  SyncFrontDoor:
    Type: String
    Default: Gateway
    AllowedValues: [Gateway, FunctionUrl]
    Description: Where turns and Direct API calls arrive. FunctionUrl allows 120 s on any account, but has no throttle.
  SyncTimeoutSeconds:
    Type: Number
    Default: 29
    MinValue: 3
    MaxValue: 120
    Description: The longest that a conversation turn or Direct API call may take. Gateway needs a raised quota above 29.
  DirectAuth:
    Type: String
    Default: Bearer
    AllowedValues: [Bearer, Header, None]
    Description: How Direct API callers prove who they are. None makes the Direct API public.
  DirectHeaderName:
    Type: String
    Default: X-Api-Key
    AllowedPattern: "[A-Za-z0-9-]{1,64}"
    Description: The header that carries the token when DirectAuth is Header.
  MemoryMb:
    Type: Number
    Default: 1024
    MinValue: 256
    MaxValue: 10240
    Description: Memory for turns, Direct API calls and health checks. Lambda gives CPU in proportion.
  WorkerMemoryMb:
    Type: Number
    Default: 1024
    MinValue: 256
    MaxValue: 10240
    Description: Memory for tasks and generations.
  WorkerConcurrency:
    Type: Number
    Default: 0
    MinValue: 0
    Description: The most tasks that may run at once; the rest wait. 0 leaves it to the account's Lambda concurrency.
  SmallAccount:
    Type: String
    Default: "true"
    AllowedValues: ["true", "false"]
    Description: Whether tasks keep to a share of the account's Lambda concurrency. `make deploy` sets this for you.
  WaitSeconds:
    Type: String
    Default: ""
    AllowedPattern: ^\d{0,3}$
    ConstraintDescription: must be a number of seconds under 1000, or empty.
    Description: How long a task waits on its worker before it pauses. 0 always pauses. Empty is 600, or 60 with SmallAccount or WorkerConcurrency.
  ApiRateLimit:
    Type: Number
    Default: 100
    MinValue: 1
    Description: Requests a second that the gateway lets through to each route.
  ApiBurstLimit:
    Type: Number
    Default: 200
    MinValue: 1
    Description: How many requests may arrive at a route at once, above ApiRateLimit.
  RetentionDays:
    Type: Number
    Default: 30
    AllowedValues: [1, 7, 14, 30, 90, 365]
    Description: How long a call's records are kept after its deadline, and how long logs are kept.
  AlarmEmail:
    Type: String
    Default: ""
    AllowedPattern: ^([^@\s]+@[^@\s]+)?$
    ConstraintDescription: must be one email address, or empty.
    Description: Who is told when an alarm goes off. AWS first sends a message to confirm the address.
  ShareAlarmTopic:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: Whether agent/resources.yaml declares the parameter AlarmTopic. `make deploy` sets this for you.
  Packages:
    Type: String
    Default: ""
    AllowedPattern: ^([0-9a-f]{64})?$
    Description: The hash of the archive of an agent that is too large for a layer. `make deploy` sets this for you.
  RoleBoundary:
    Type: String
    Default: ""
    AllowedPattern: ^(arn:[a-z-]+:iam::\d{12}:policy/\S+)?$
    ConstraintDescription: must be the ARN of an IAM policy, or empty.
    Description: The permissions boundary of every role in this stack. Deploying from GitHub needs one.

Conditions:
  HasRoleBoundary: !Not [!Equals [!Ref RoleBoundary, ""]]
  HasArchive: !Not [!Equals [!Ref Packages, ""]]
  HasFunctionUrls: !Equals [!Ref SyncFrontDoor, FunctionUrl]
  KeepsGatewayTimeout: !Or [!Condition HasFunctionUrls, !Equals [!Ref SyncTimeoutSeconds, "29"]]
  LimitsWorkers: !Or [!Equals [!Ref SmallAccount, "true"], !Not [!Equals [!Ref WorkerConcurrency, "0"]]]
  HasWaitSeconds: !Not [!Equals [!Ref WaitSeconds, ""]]
  HasAlarmEmail: !Not [!Equals [!Ref AlarmEmail, ""]]
  SharesAlarmTopic: !Equals [!Ref ShareAlarmTopic, "true"]

Mappings:
  # An object must outlive the items that point to it, which last a task's 24 hours plus RetentionDays.
  Retention:
    "1": {ObjectDays: 3}
    "7": {ObjectDays: 9}
    "14": {ObjectDays: 16}
    "30": {ObjectDays: 32}
    "90": {ObjectDays: 92}
    "365": {ObjectDays: 367}

Globals:
  Function:
    Runtime: python3.13
    Architectures: [x86_64]
    CodeUri: functions/
    MemorySize: 512
    Layers: [!Ref RuntimeLayer]
    LoggingConfig:
      LogGroup: !Ref LogGroup
    Environment:
      Variables:
        POWERTOOLS_SERVICE_NAME: !Ref AWS::StackName
        FINCH_WIRE: !Ref Wire
        FINCH_TABLE: !Ref Table
        FINCH_BUCKET: !Ref Bucket
        FINCH_KEYRING: !Ref Keyring
        FINCH_AGENT_SECRETS: !Ref AgentSecrets
        # By name, since a reference would be circular: the state machine refers to two functions.
        FINCH_STATE_MACHINE: !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-task
        FINCH_RETENTION_DAYS: !Ref RetentionDays
        FINCH_SYNC_TIMEOUT_SECONDS: !Ref SyncTimeoutSeconds
        FINCH_DIRECT_AUTH: !Ref DirectAuth
        FINCH_DIRECT_HEADER: !Ref DirectHeaderName
        # Declared so that `sam local` can override it. Empty on AWS.
        FINCH_LOCAL_AWS_ENDPOINT: ""
  Api:
    OpenApiVersion: 3.0.1

Resources:
  Api:
    Type: AWS::Serverless::Api
    Properties:
      Name: !Ref AWS::StackName
      StageName: live
      EndpointConfiguration: {Type: REGIONAL}
      AlwaysDeploy: true
      # Signatures cover the exact bytes, so no body may be decoded on its way in.
      BinaryMediaTypes: ["*~1*"]
      MethodSettings:
        - ResourcePath: /*
          HttpMethod: "*"
          ThrottlingRateLimit: !Ref ApiRateLimit
          ThrottlingBurstLimit: !Ref ApiBurstLimit

  RuntimeLayer:
    Type: AWS::Serverless::LayerVersion
    Properties:
      ContentUri: layers/runtime/
      CompatibleRuntimes: [python3.13]
      RetentionPolicy: Delete
    Metadata: {BuildMethod: makefile, BuildArchitecture: x86_64, ContextPath: ., WorkingDirectory: .}

  AgentLayer:
    Type: AWS::Serverless::LayerVersion
    Properties:
      ContentUri: agent/
      CompatibleRuntimes: [python3.13]
      RetentionPolicy: Delete
    Metadata: {BuildMethod: makefile, BuildArchitecture: x86_64, ContextPath: ., WorkingDirectory: .}

  AgentResources:
    Type: AWS::Serverless::Application
    Metadata:
      cfn-lint: {config: {ignore_checks: [E3043]}} # It would want AlarmTopic declared, whatever the condition.
    Properties:
      Location: agent/resources.yaml
      Parameters:
        RoleNames: !Sub ${HealthRole},${InvokeRole},${DirectRole},${WorkerRole}
        # CloudFormation refuses a parameter that the nested template does not declare.
        AlarmTopic: !If [SharesAlarmTopic, !Ref AlarmTopic, !Ref AWS::NoValue]

  # The table, bucket and logs outlast the stack, and then empty themselves. See docs/deploying.md.
  Table:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - {AttributeName: pk, AttributeType: S}
        - {AttributeName: sk, AttributeType: S}
        - {AttributeName: status, AttributeType: S}
        - {AttributeName: created_at, AttributeType: "N"}
      KeySchema:
        - {AttributeName: pk, KeyType: HASH}
        - {AttributeName: sk, KeyType: RANGE}
      GlobalSecondaryIndexes:
        # Only tasks have a status. With keys alone, progress costs no index write.
        - IndexName: by_status
          KeySchema:
            - {AttributeName: status, KeyType: HASH}
            - {AttributeName: created_at, KeyType: RANGE}
          Projection: {ProjectionType: KEYS_ONLY}
      TimeToLiveSpecification: {AttributeName: expires_at, Enabled: true}
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}
      # DynamoDB always encrypts. SSESpecification would need the account's aws/dynamodb key, which is made
      # on first use and can be too late for a first deploy.

  Bucket:
    Type: AWS::S3::Bucket
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BucketEncryption:
        ServerSideEncryptionConfiguration:
          - ServerSideEncryptionByDefault: {SSEAlgorithm: AES256}
      PublicAccessBlockConfiguration:
        BlockPublicAcls: true
        BlockPublicPolicy: true
        IgnorePublicAcls: true
        RestrictPublicBuckets: true
      OwnershipControls:
        Rules: [{ObjectOwnership: BucketOwnerEnforced}]
      LifecycleConfiguration:
        Rules:
          - Id: expire
            Status: Enabled
            Prefix: v1/ # Payloads. An archive in packages/ lasts as long as a release needs it.
            ExpirationInDays: !FindInMap [Retention, !Ref RetentionDays, ObjectDays]

  BucketPolicy:
    Type: AWS::S3::BucketPolicy
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Bucket: !Ref Bucket
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: TlsOnly
            Effect: Deny
            Principal: "*"
            Action: s3:*
            Resource: [!GetAtt Bucket.Arn, !Sub "${Bucket.Arn}/*"]
            Condition:
              Bool: {"aws:SecureTransport": "false"}

  # Neither secret has a value here, which would overwrite the operator's on a later deploy.
  Keyring:
    Type: AWS::SecretsManager::Secret
    Properties:
      Description: Finch signing keys and Direct API tokens. Change with `finch-agent keys`.

  AgentSecrets:
    Type: AWS::SecretsManager::Secret
    Properties:
      Description: The agent's own API keys. Change with `finch-agent secrets`.

  LogGroup:
    Type: AWS::Logs::LogGroup
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      RetentionInDays: !Ref RetentionDays

  StateMachine:
    Type: AWS::Serverless::StateMachine
    # These wake its executions, so in an upgrade they must learn a new definition's tokens before it makes any.
    DependsOn: [PollFunction, MessagesFunction, CancelFunction]
    Properties:
      Name: !Sub ${AWS::StackName}-task
      Type: STANDARD
      PermissionsBoundary: !If [HasRoleBoundary, !Ref RoleBoundary, !Ref AWS::NoValue]
      DefinitionUri: statemachine/task.asl.json
      DefinitionSubstitutions:
        Partition: !Ref AWS::Partition
        WorkerFunctionArn: !GetAtt WorkerFunction.Arn
        CallbackFunctionArn: !GetAtt CallbackFunction.Arn
        Table: !Ref Table
        # Chosen here, since a Choice state would be billed in every task.
        BeginWork: !If [LimitsWorkers, Take a worker permit, Work]
        BeginCallback: !If [LimitsWorkers, Take a callback permit, Call back]
      Policies:
        - Statement:
            - Effect: Allow
              Action: lambda:InvokeFunction
              Resource: [!GetAtt WorkerFunction.Arn, !Sub "${WorkerFunction.Arn}:*", !GetAtt CallbackFunction.Arn]
            - Effect: Allow
              Action: dynamodb:UpdateItem
              Resource: !GetAtt Table.Arn
              Condition:
                ForAllValues:StringEquals: {"dynamodb:LeadingKeys": [permits]}

  HealthFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: makefile, ContextPath: ., WorkingDirectory: .}
    Properties:
      Handler: finch_agent_health.handler
      Role: !GetAtt HealthRole.Arn
      Timeout: 15
      MemorySize: !Ref MemoryMb
      EphemeralStorage: {Size: !If [HasArchive, 10240, 512]}
      Layers: [!Ref AgentLayer]
      Environment:
        Variables:
          FINCH_AGENT_SETTINGS: !GetAtt AgentResources.Outputs.Settings
      Events:
        # After weeks without a call, Lambda makes a function Inactive, and fails the calls that wake it.
        # Each function has an hour of its own, so that these calls never fill a small account.
        KeepActive: {Type: Schedule, Properties: {Schedule: "cron(17 0 * * ? *)", Input: '{"keep_active": true}'}}
        Get: {Type: Api, Properties: {RestApiId: !Ref Api, Method: GET, Path: "/health"}}

  HealthRole:
    Type: AWS::IAM::Role
    Properties:
      PermissionsBoundary: !If [HasRoleBoundary, !Ref RoleBoundary, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}
      Policies:
        - PolicyName: runtime
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt LogGroup.Arn
              - Effect: Allow
                Action: [secretsmanager:GetSecretValue]
                Resource: !Ref Keyring
              - Effect: Allow
                Action: [secretsmanager:GetSecretValue]
                Resource: !Ref AgentSecrets
              - Effect: Allow
                Action: [s3:GetObject]
                Resource: !Sub ${Bucket.Arn}/packages/*
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:PutItem]
                Resource: !GetAtt Table.Arn
              - Effect: Allow
                Action: [s3:ListBucket]
                Resource: !GetAtt Bucket.Arn
              - Effect: Allow
                Action: [states:DescribeStateMachine]
                Resource: !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-task

  InvokeFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: makefile, ContextPath: ., WorkingDirectory: .}
    Properties:
      Handler: finch_agent_invoke.handler
      Role: !GetAtt InvokeRole.Arn
      Timeout: 125
      MemorySize: !Ref MemoryMb
      EphemeralStorage: {Size: !If [HasArchive, 10240, 512]}
      Layers: [!Ref AgentLayer]
      Environment:
        Variables:
          FINCH_AGENT_SETTINGS: !GetAtt AgentResources.Outputs.Settings
      Events:
        KeepActive: {Type: Schedule, Properties: {Schedule: "cron(17 3 * * ? *)", Input: '{"keep_active": true}'}}
        Post:
          Type: Api
          Properties:
            RestApiId: !Ref Api
            Method: POST
            Path: /invoke
            TimeoutInMillis: !If [KeepsGatewayTimeout, 29000, !Sub "${SyncTimeoutSeconds}000"]

  InvokeRole:
    Type: AWS::IAM::Role
    Properties:
      PermissionsBoundary: !If [HasRoleBoundary, !Ref RoleBoundary, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}
      Policies:
        - PolicyName: runtime
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt LogGroup.Arn
              - Effect: Allow
                Action: [secretsmanager:GetSecretValue]
                Resource: !Ref Keyring
              - Effect: Allow
                Action: [secretsmanager:GetSecretValue]
                Resource: !Ref AgentSecrets
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:PutItem, dynamodb:UpdateItem, dynamodb:Query, dynamodb:ConditionCheckItem]
                Resource: !GetAtt Table.Arn
              - Effect: Allow
                Action: [s3:GetObject, s3:PutObject]
                Resource: !Sub ${Bucket.Arn}/*
              - Effect: Allow
                Action: [states:StartExecution]
                Resource: !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-task

  PollFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: makefile, ContextPath: ., WorkingDirectory: .}
    Properties:
      Handler: finch_agent_poll.handler
      Role: !GetAtt PollRole.Arn
      Timeout: 29
      Events:
        KeepActive: {Type: Schedule, Properties: {Schedule: "cron(17 6 * * ? *)", Input: '{"keep_active": true}'}}
        Get: {Type: Api, Properties: {RestApiId: !Ref Api, Method: GET, Path: "/tasks/{id}"}}
        # The gateway's own 404 would be unsigned.
        Unknown: {Type: Api, Properties: {RestApiId: !Ref Api, Method: ANY, Path: "/{proxy+}"}}

  PollRole:
    Type: AWS::IAM::Role
    Properties:
      PermissionsBoundary: !If [HasRoleBoundary, !Ref RoleBoundary, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}
      Policies:
        - PolicyName: runtime
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt LogGroup.Arn
              - Effect: Allow
                Action: [secretsmanager:GetSecretValue]
                Resource: !Ref Keyring
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:PutItem, dynamodb:UpdateItem]
                Resource: !GetAtt Table.Arn
              - Effect: Allow
                Action: [s3:GetObject]
                Resource: !Sub ${Bucket.Arn}/*
              - Effect: Allow
                Action: [states:StartExecution]
                Resource: !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-task
              - Effect: Allow
                Action: [states:SendTaskSuccess, states:SendTaskFailure]
                Resource: "*" # IAM lists no resource type for it. The token is the secret.

  MessagesFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: makefile, ContextPath: ., WorkingDirectory: .}
    Properties:
      Handler: finch_agent_messages.handler
      Role: !GetAtt MessagesRole.Arn
      Timeout: 29
      Events:
        KeepActive: {Type: Schedule, Properties: {Schedule: "cron(17 9 * * ? *)", Input: '{"keep_active": true}'}}
        Post: {Type: Api, Properties: {RestApiId: !Ref Api, Method: POST, Path: "/tasks/{id}/messages"}}

  MessagesRole:
    Type: AWS::IAM::Role
    Properties:
      PermissionsBoundary: !If [HasRoleBoundary, !Ref RoleBoundary, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}
      Policies:
        - PolicyName: runtime
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt LogGroup.Arn
              - Effect: Allow
                Action: [secretsmanager:GetSecretValue]
                Resource: !Ref Keyring
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:PutItem, dynamodb:UpdateItem]
                Resource: !GetAtt Table.Arn
              - Effect: Allow
                Action: [s3:GetObject, s3:PutObject]
                Resource: !Sub ${Bucket.Arn}/*
              - Effect: Allow
                Action: [states:SendTaskSuccess, states:SendTaskFailure]
                Resource: "*" # IAM lists no resource type for it. The token is the secret.

  CancelFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: makefile, ContextPath: ., WorkingDirectory: .}
    Properties:
      Handler: finch_agent_cancel.handler
      Role: !GetAtt CancelRole.Arn
      Timeout: 29
      Events:
        KeepActive: {Type: Schedule, Properties: {Schedule: "cron(17 12 * * ? *)", Input: '{"keep_active": true}'}}
        Post: {Type: Api, Properties: {RestApiId: !Ref Api, Method: POST, Path: "/tasks/{id}/cancel"}}

  CancelRole:
    Type: AWS::IAM::Role
    Properties:
      PermissionsBoundary: !If [HasRoleBoundary, !Ref RoleBoundary, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}
      Policies:
        - PolicyName: runtime
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt LogGroup.Arn
              - Effect: Allow
                Action: [secretsmanager:GetSecretValue]
                Resource: !Ref Keyring
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:PutItem, dynamodb:UpdateItem]
                Resource: !GetAtt Table.Arn
              - Effect: Allow
                Action: [states:SendTaskSuccess, states:SendTaskFailure]
                Resource: "*" # IAM lists no resource type for it. The token is the secret.

  DirectFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: makefile, ContextPath: ., WorkingDirectory: .}
    Properties:
      Handler: finch_agent_direct.handler
      Role: !GetAtt DirectRole.Arn
      Timeout: 125
      MemorySize: !Ref MemoryMb
      EphemeralStorage: {Size: !If [HasArchive, 10240, 512]}
      Layers: [!Ref AgentLayer]
      Environment:
        Variables:
          FINCH_AGENT_SETTINGS: !GetAtt AgentResources.Outputs.Settings
      Events:
        KeepActive: {Type: Schedule, Properties: {Schedule: "cron(17 15 * * ? *)", Input: '{"keep_active": true}'}}
        GetHealth: {Type: Api, Properties: {RestApiId: !Ref Api, Method: GET, Path: "/direct/health"}}
        GetInvoke:
          Type: Api
          Properties:
            RestApiId: !Ref Api
            Method: GET
            Path: /direct/invoke
            TimeoutInMillis: !If [KeepsGatewayTimeout, 29000, !Sub "${SyncTimeoutSeconds}000"]
        PostInvoke:
          Type: Api
          Properties:
            RestApiId: !Ref Api
            Method: POST
            Path: /direct/invoke
            TimeoutInMillis: !If [KeepsGatewayTimeout, 29000, !Sub "${SyncTimeoutSeconds}000"]
        GetPreflight:
          Type: Api
          Properties:
            RestApiId: !Ref Api
            Method: GET
            Path: /direct/preflight
            TimeoutInMillis: !If [KeepsGatewayTimeout, 29000, !Sub "${SyncTimeoutSeconds}000"]
        PostPreflight:
          Type: Api
          Properties:
            RestApiId: !Ref Api
            Method: POST
            Path: /direct/preflight
            TimeoutInMillis: !If [KeepsGatewayTimeout, 29000, !Sub "${SyncTimeoutSeconds}000"]

  DirectRole:
    Type: AWS::IAM::Role
    Properties:
      PermissionsBoundary: !If [HasRoleBoundary, !Ref RoleBoundary, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}
      Policies:
        - PolicyName: runtime
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt LogGroup.Arn
              - Effect: Allow
                Action: [secretsmanager:GetSecretValue]
                Resource: !Ref Keyring
              - Effect: Allow
                Action: [secretsmanager:GetSecretValue]
                Resource: !Ref AgentSecrets
              - Effect: Allow
                Action: [s3:GetObject]
                Resource: !Sub ${Bucket.Arn}/packages/*

  WorkerFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: makefile, ContextPath: ., WorkingDirectory: .}
    Properties:
      Handler: finch_agent_worker.handler
      Role: !GetAtt WorkerRole.Arn
      Timeout: 900
      MemorySize: !Ref WorkerMemoryMb
      EphemeralStorage: {Size: !If [HasArchive, 10240, 2048]}
      Layers: [!Ref AgentLayer]
      Environment:
        Variables:
          FINCH_AGENT_SETTINGS: !GetAtt AgentResources.Outputs.Settings
          FINCH_WAIT_SECONDS: !If [HasWaitSeconds, !Ref WaitSeconds, !If [LimitsWorkers, "60", "600"]]
          # So that a set has the same order in a replay.
          PYTHONHASHSEED: "0"
          # From these the worker works out the name of its own WorkerAlias.
          FINCH_LAYERS: !Sub ${RuntimeLayer} ${AgentLayer}
      Events:
        KeepActive: {Type: Schedule, Properties: {Schedule: "cron(17 18 * * ? *)", Input: '{"keep_active": true}'}}

  # New tasks go to the function itself, so they always get the newest code. This copy of it is for the tasks
  # that are still under way when a later deploy replaces it. `make deploy` removes copies that no task can need.
  WorkerVersion:
    Type: AWS::Lambda::Version
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      FunctionName: !Ref WorkerFunction
      # A new description makes a new version. Name only what changes the worker: Lambda refuses an exact copy.
      Description: !Sub
        - ${RuntimeLayer} ${AgentLayer} ${Wire} ${WorkerMemoryMb} ${RetentionDays} ${Wait}
        - Wait: !If [HasWaitSeconds, !Ref WaitSeconds, !If [LimitsWorkers, "60", "600"]]

  WorkerAlias:
    Type: AWS::Lambda::Alias
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      FunctionName: !Ref WorkerFunction
      FunctionVersion: !GetAtt WorkerVersion.Version
      # The layers' version numbers, which Lambda never gives out twice.
      Name: !Join ["-", [code, !Select [7, !Split [":", !Ref RuntimeLayer]], !Select [7, !Split [":", !Ref AgentLayer]]]]

  WorkerRole:
    Type: AWS::IAM::Role
    Properties:
      PermissionsBoundary: !If [HasRoleBoundary, !Ref RoleBoundary, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}
      Policies:
        - PolicyName: runtime
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt LogGroup.Arn
              - Effect: Allow
                Action: [secretsmanager:GetSecretValue]
                Resource: !Ref AgentSecrets
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:PutItem, dynamodb:UpdateItem, dynamodb:Query]
                Resource: !GetAtt Table.Arn
              - Effect: Allow
                Action: [s3:GetObject, s3:PutObject]
                Resource: !Sub ${Bucket.Arn}/*
              - Effect: Allow
                Action: [states:StartExecution]
                Resource: !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-task
              - Effect: Allow
                Action: [states:SendTaskSuccess, states:SendTaskFailure]
                Resource: "*" # IAM lists no resource type for it. The token is the secret.

  CallbackFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: makefile, ContextPath: ., WorkingDirectory: .}
    Properties:
      Handler: finch_agent_callback.handler
      Role: !GetAtt CallbackRole.Arn
      Timeout: 55
      Environment:
        Variables:
          FINCH_WORKER_CONCURRENCY: !Ref WorkerConcurrency
      Events:
        KeepActive: {Type: Schedule, Properties: {Schedule: "cron(17 21 * * ? *)", Input: '{"keep_active": true}'}}

  CallbackRole:
    Type: AWS::IAM::Role
    Properties:
      PermissionsBoundary: !If [HasRoleBoundary, !Ref RoleBoundary, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}
      Policies:
        - PolicyName: runtime
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt LogGroup.Arn
              - Effect: Allow
                Action: [secretsmanager:GetSecretValue]
                Resource: !Ref Keyring
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:PutItem, dynamodb:UpdateItem]
                Resource: !GetAtt Table.Arn
              - Effect: Allow
                Action: [s3:GetObject]
                Resource: !Sub ${Bucket.Arn}/*
              - Effect: Allow
                Action: [states:SendTaskSuccess, states:SendTaskFailure]
                Resource: "*" # IAM lists no resource type for it. The token is the secret.
              - Effect: Allow
                Action: [lambda:GetAccountSettings]
                Resource: "*" # Nor for this, which reads the account's quotas.

  # Open to anyone, as the gateway's routes are: the functions check signatures and tokens themselves.
  InvokeFunctionUrl:
    Type: AWS::Lambda::Url
    Condition: HasFunctionUrls
    Properties:
      TargetFunctionArn: !GetAtt InvokeFunction.Arn
      AuthType: NONE

  InvokeUrlPermission:
    Type: AWS::Lambda::Permission
    Condition: HasFunctionUrls
    Properties:
      FunctionName: !Ref InvokeFunction
      Principal: "*"
      Action: lambda:InvokeFunctionUrl
      FunctionUrlAuthType: NONE

  InvokeViaUrlPermission:
    Type: AWS::Lambda::Permission
    Condition: HasFunctionUrls
    Properties:
      FunctionName: !Ref InvokeFunction
      Principal: "*"
      Action: lambda:InvokeFunction
      InvokedViaFunctionUrl: true

  DirectFunctionUrl:
    Type: AWS::Lambda::Url
    Condition: HasFunctionUrls
    Properties:
      TargetFunctionArn: !GetAtt DirectFunction.Arn
      AuthType: NONE

  DirectUrlPermission:
    Type: AWS::Lambda::Permission
    Condition: HasFunctionUrls
    Properties:
      FunctionName: !Ref DirectFunction
      Principal: "*"
      Action: lambda:InvokeFunctionUrl
      FunctionUrlAuthType: NONE

  DirectViaUrlPermission:
    Type: AWS::Lambda::Permission
    Condition: HasFunctionUrls
    Properties:
      FunctionName: !Ref DirectFunction
      Principal: "*"
      Action: lambda:InvokeFunction
      InvokedViaFunctionUrl: true

  AlarmTopic:
    Type: AWS::SNS::Topic
    Properties:
      Subscription: !If [HasAlarmEmail, [{Protocol: email, Endpoint: !Ref AlarmEmail}], !Ref AWS::NoValue]

  # Each alarm is billed by the month, so they watch only what loses a paid call.
  AgentFailuresAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-agent-failures
      AlarmDescription: !Sub >-
        The agent failed a task, a turn or a Direct API call, or cannot be imported. For the cause, run
        `finch-agent failures --stack ${AWS::StackName} --region ${AWS::Region}`.
      Namespace: FinchAgent
      MetricName: AgentFailures
      Dimensions: [{Name: service, Value: !Ref AWS::StackName}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  # Not the count `Failed`, which includes a buyer who never answers and a `Fail` that the agent meant.
  AgentFailuresFilter:
    Type: AWS::Logs::MetricFilter
    Properties:
      LogGroupName: !Ref LogGroup
      FilterPattern: >-
        { $.level = "ERROR" &&
        ($.message = "the agent failed" || $.message = "the agent cannot be imported, so the task waits") }
      MetricTransformations:
        - MetricNamespace: FinchAgent
          MetricName: AgentFailures
          MetricValue: "1"
          Dimensions: [{Key: service, Value: $.service}]

  GatewayErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-gateway-5xx
      AlarmDescription: The gateway answered with a 5xx. The log group has the cause.
      Namespace: AWS/ApiGateway
      MetricName: 5XXError
      Dimensions: [{Name: ApiName, Value: !Ref AWS::StackName}, {Name: Stage, Value: live}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  InvokeUrlErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: HasFunctionUrls
    Properties:
      AlarmName: !Sub ${AWS::StackName}-invoke-url-5xx
      AlarmDescription: The Function URL answered with a 5xx. The log group has the cause.
      Namespace: AWS/Lambda
      MetricName: Url5xxCount
      Dimensions: [{Name: FunctionName, Value: !Ref InvokeFunction}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  DirectUrlErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: HasFunctionUrls
    Properties:
      AlarmName: !Sub ${AWS::StackName}-direct-url-5xx
      AlarmDescription: The Function URL answered with a 5xx. The log group has the cause.
      Namespace: AWS/Lambda
      MetricName: Url5xxCount
      Dimensions: [{Name: FunctionName, Value: !Ref DirectFunction}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  InvokeThrottlesAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-invoke-throttles
      AlarmDescription: Lambda turned a call away. Raise the account's concurrency quota.
      Namespace: AWS/Lambda
      MetricName: Throttles
      Dimensions: [{Name: FunctionName, Value: !Ref InvokeFunction}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  DirectThrottlesAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-direct-throttles
      AlarmDescription: Lambda turned a call away. Raise the account's concurrency quota.
      Namespace: AWS/Lambda
      MetricName: Throttles
      Dimensions: [{Name: FunctionName, Value: !Ref DirectFunction}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  WorkerThrottlesAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-worker-throttles
      AlarmDescription: A task had to wait. Raise WorkerConcurrency, or the account's concurrency quota.
      Namespace: FinchAgent
      MetricName: Delayed
      Dimensions: [{Name: service, Value: !Ref AWS::StackName}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  FailedExecutionsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-failed-executions
      AlarmDescription: A task lost the execution that drives it. See `finch-agent tasks list`.
      Namespace: AWS/States
      MetricName: ExecutionsFailed
      Dimensions: [{Name: StateMachineArn, Value: !Ref StateMachine}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  TimedOutExecutionsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-timed-out-executions
      AlarmDescription: An execution ran on long after its task's deadline. See `finch-agent tasks list`.
      Namespace: AWS/States
      MetricName: ExecutionsTimedOut
      Dimensions: [{Name: StateMachineArn, Value: !Ref StateMachine}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  AbandonedCallbacksAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-abandoned-callbacks
      AlarmDescription: Finch never took the callback that ends a task. It can still poll for it.
      Namespace: FinchAgent
      MetricName: CallbacksAbandoned
      Dimensions: [{Name: service, Value: !Ref AWS::StackName}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

Outputs:
  HealthUrl:
    Value: !Sub https://${Api}.execute-api.${AWS::Region}.${AWS::URLSuffix}/live/health
  InvocationUrl:
    Value: !If
      - HasFunctionUrls
      - !Sub ${InvokeFunctionUrl.FunctionUrl}invoke
      - !Sub https://${Api}.execute-api.${AWS::Region}.${AWS::URLSuffix}/live/invoke
  TaskUrl:
    Value: !Sub https://${Api}.execute-api.${AWS::Region}.${AWS::URLSuffix}/live/tasks
  DirectUrl:
    Value: !If
      - HasFunctionUrls
      - !Sub ${DirectFunctionUrl.FunctionUrl}direct
      - !Sub https://${Api}.execute-api.${AWS::Region}.${AWS::URLSuffix}/live/direct
  TableName:
    Value: !Ref Table
  BucketName:
    Value: !Ref Bucket
  KeyringArn:
    Value: !Ref Keyring
  AgentSecretsArn:
    Value: !Ref AgentSecrets
  StateMachineArn:
    Value: !Ref StateMachine
  LogGroupName:
    Value: !Ref LogGroup
  AlarmTopicArn:
    Value: !Ref AlarmTopic
  WorkerAlias:
    Value: !Ref WorkerAlias
