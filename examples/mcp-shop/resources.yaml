AWSTemplateFormatVersion: "2010-09-09"
Description: The agent's own AWS resources and permissions.

Metadata:
  cfn-lint:
    config:
      ignore_checks: [W2001] # RoleNames is unused until you add a policy.

Parameters:
  RoleNames:
    Type: CommaDelimitedList
    Description: The roles that run the agent. Attach your policies to them.

# docs/deploying.md shows a bucket, with its policy and setting.
Resources:
  # CloudFormation wants at least one resource. This one is free and does nothing.
  Nothing:
    Type: AWS::CloudFormation::WaitConditionHandle

Outputs:
  Settings:
    Description: A JSON object. Each entry reaches the agent as an environment variable.
    Value: "{}"
