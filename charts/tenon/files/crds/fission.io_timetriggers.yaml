---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: timetriggers.fission.io
spec:
  group: fission.io
  names:
    kind: TimeTrigger
    listKind: TimeTriggerList
    plural: timetriggers
    singular: timetrigger
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.cron
      name: Cron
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
        description: TimeTrigger calls a function on a schedule.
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
            description: TimeTriggerSpec is a schedule and the call that it makes.
            properties:
              cron:
                description: Cron has five fields, or six with seconds first, or is
                  a descriptor such as @hourly.
                maxLength: 1024
                type: string
                x-kubernetes-validations:
                - message: must have five fields, or six with seconds first, or be
                    a descriptor such as @hourly
                  rule: self.matches('^ *((CRON_)?TZ=[^ ]+ +)?(@.+|([^ @]+ +){4,5}[^
                    ]+) *$')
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
              method:
                description: Method is POST when blank.
                enum:
                - ""
                - GET
                - HEAD
                - POST
                - PUT
                - PATCH
                - DELETE
                - CONNECT
                - OPTIONS
                - TRACE
                type: string
              subpath:
                description: Subpath is / when blank.
                type: string
            required:
            - cron
            - functionref
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: metadata.name must be at most 63 lower-case letters, digits and
            hyphens
          rule: self.metadata.name.matches('^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$')
    served: true
    storage: true
    subresources:
      status: {}
