---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: canaryconfigs.fission.io
spec:
  group: fission.io
  names:
    kind: CanaryConfig
    listKind: CanaryConfigList
    plural: canaryconfigs
    singular: canaryconfig
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.trigger
      name: Trigger
      type: string
    - jsonPath: .spec.oldfunction
      name: Old
      type: string
    - jsonPath: .spec.newfunction
      name: New
      type: string
    - jsonPath: .status.status
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: |-
          CanaryConfig moves the calls of a weighted HTTPTrigger from one function to another.
          Its status is no subresource, because Fission's CLI writes it in plain updates.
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
            description: CanaryConfigSpec describes the steps of a canary.
            properties:
              duration:
                description: Duration is the time between steps, such as 2m.
                type: string
              failureType:
                type: string
              failurethreshold:
                description: FailureThreshold is the percentage of failed calls above
                  which the canary rolls back.
                type: integer
              newfunction:
                type: string
              oldfunction:
                type: string
              trigger:
                type: string
              weightincrement:
                type: integer
            required:
            - newfunction
            - oldfunction
            - trigger
            type: object
          status:
            description: CanaryConfigStatus is pending, succeeded or failed.
            properties:
              status:
                type: string
            required:
            - status
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}
