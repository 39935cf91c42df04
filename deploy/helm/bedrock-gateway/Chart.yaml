apiVersion: v2
name: bedrock-gateway
description: A gateway that lets any OpenAI or Anthropic client use AWS Bedrock
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
