---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: messagequeuetriggers.fission.io
spec:
  group: fission.io
  names:
    kind: MessageQueueTrigger
    listKind: MessageQueueTriggerList
    plural: messagequeuetriggers
    singular: messagequeuetrigger
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.messageQueueType
      name: Type
      type: string
    - jsonPath: .spec.topic
      name: Topic
      type: string
    - jsonPath: .spec.functionref.name
      name: Function
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: MessageQueueTrigger calls a function for each message of a topic.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: MessageQueueTriggerSpec names a broker's topics.
            properties:
              contentType:
                type: string
              cooldownPeriod:
                format: int32
                type: integer
              errorTopic:
                type: string
              functionref:
                description: FunctionReference names the function of a trigger, in
                  the trigger's namespace.
                properties:
                  functionweights:
                    additionalProperties:
                      format: int64
                      type: integer
                    description: FunctionWeights shares the calls of an HTTPTrigger
                      between functions.
                    maxProperties: 64
                    nullable: true
                    type: object
                  name:
                    maxLength: 63
                    type: string
                  type:
                    enum:
                    - name
                    - function-weights
                    type: string
                required:
                - type
                type: object
                x-kubernetes-validations:
                - message: name is required when type is name
                  rule: self.type != 'name' || (has(self.name) && size(self.name)
                    > 0)
                - message: functionweights is required when type is function-weights
                  rule: self.type != 'function-weights' || (has(self.functionweights)
                    && size(self.functionweights) > 0)
              maxReplicaCount:
                format: int32
                type: integer
              maxRetries:
                type: integer
              messageQueueType:
                enum:
                - ""
                - kafka
                - rabbitmq
                - redis
                - stan
                - nats-jetstream
                - gcp-pubsub
                - aws-sqs-queue
                - aws-kinesis-stream
                type: string
              metadata:
                additionalProperties:
                  type: string
                nullable: true
                type: object
              minReplicaCount:
                format: int32
                type: integer
              mqtkind:
                enum:
                - ""
                - fission
                - keda
                type: string
              podspec:
                nullable: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              pollingInterval:
                format: int32
                type: integer
              respTopic:
                type: string
              secret:
                type: string
              topic:
                type: string
            required:
            - topic
            type: object
            x-kubernetes-validations:
            - message: mqtkind fission takes only messageQueueType kafka
              rule: '!has(self.mqtkind) || self.mqtkind != ''fission'' || (has(self.messageQueueType)
                && self.messageQueueType == ''kafka'')'
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: metadata.name must be at most 63 lower-case letters, digits and
            hyphens
          rule: self.metadata.name.matches('^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$')
    served: true
    storage: true
    subresources: {}
