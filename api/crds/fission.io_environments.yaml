---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: environments.fission.io
spec:
  group: fission.io
  names:
    kind: Environment
    listKind: EnvironmentList
    plural: environments
    singular: environment
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.runtime.image
      name: Image
      type: string
    - jsonPath: .spec.version
      name: Version
      type: integer
    - jsonPath: .spec.poolsize
      name: Poolsize
      type: integer
    - jsonPath: .spec.builder.image
      name: Builder
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: Environment is a language runtime, and a pool of its instances.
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
            description: EnvironmentSpec describes a runtime and its builder.
            properties:
              allowAccessToExternalNetwork:
                type: boolean
              allowedFunctionsPerContainer:
                enum:
                - ""
                - single
                - infinite
                type: string
              builder:
                description: Builder is what builds an environment's source packages.
                properties:
                  command:
                    type: string
                  container:
                    nullable: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  image:
                    type: string
                  podspec:
                    nullable: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
              imagepullsecret:
                type: string
              keeparchive:
                description: KeepArchive hands the deployment archive to the runtime
                  without unzipping it.
                type: boolean
              poolsize:
                description: Poolsize is how many instances wait, started but with
                  no code.
                minimum: 0
                type: integer
              resources:
                description: Resources are those of each instance.
                nullable: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              runtime:
                description: Runtime is what runs an environment's functions.
                properties:
                  container:
                    nullable: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  image:
                    maxLength: 1024
                    minLength: 1
                    type: string
                  podspec:
                    nullable: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                required:
                - image
                type: object
              terminationGracePeriod:
                format: int64
                minimum: 0
                type: integer
              version:
                description: Version 3 honours poolsize; versions 1 and 2 keep a pool
                  of 3.
                maximum: 3
                minimum: 1
                type: integer
            required:
            - runtime
            - version
            type: object
          status:
            description: EnvironmentStatus is empty. Fission's CLI v1.27 sends one,
              and would be warned of an unknown field.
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
