---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: functionversions.fission.io
spec:
  group: fission.io
  names:
    kind: FunctionVersion
    listKind: FunctionVersionList
    plural: functionversions
    shortNames:
    - fnver
    singular: functionversion
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.functionName
      name: Function
      type: string
    - jsonPath: .spec.sequence
      name: Sequence
      type: integer
    - jsonPath: .spec.packageDigest
      name: Digest
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: FunctionVersion is a Function as it was at one moment. Its spec
          never changes.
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
            description: FunctionVersionSpec holds all that a version runs with, except
              its Environment.
            properties:
              code:
                description: Code is Tenon's addition. A version that has it needs
                  no Package. Any other runs the Package of its snapshot.
                properties:
                  deployment:
                    description: Deployment is absent if the build failed.
                    properties:
                      sha256:
                        type: string
                      url:
                        maxLength: 8192
                        type: string
                    type: object
                  digest:
                    description: Digest identifies the files that the author wrote,
                      however they were packed. It may be blank.
                    maxLength: 64
                    type: string
                  filename:
                    description: Filename is set for code that came as a zip.
                    maxLength: 255
                    type: string
                  source:
                    description: Source is set only for code that is built.
                    properties:
                      sha256:
                        type: string
                      url:
                        maxLength: 8192
                        type: string
                    type: object
                type: object
              envObservedGeneration:
                description: EnvObservedGeneration and EnvRuntimeImage note what the
                  Environment was. They do not pin it.
                format: int64
                type: integer
              envRuntimeImage:
                type: string
              functionGeneration:
                format: int64
                type: integer
              functionName:
                maxLength: 63
                type: string
              functionUID:
                description: |-
                  UID is a type that holds unique ID values, including UUIDs.  Because we
                  don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                  intent and helps make sure that UIDs and names do not get conflated.
                type: string
              packageDigest:
                description: 'PackageDigest is sha256: and the sum of the archive.'
                type: string
              publishedAt:
                format: date-time
                type: string
              sequence:
                description: Sequence counts a function's versions.
                format: int64
                minimum: 1
                type: integer
              settings:
                description: Settings are Tenon's addition. A version that lacks them
                  gets those that its function has now.
                properties:
                  memory:
                    description: Memory is an instance's limit, such as 512Mi.
                    pattern: ^([1-9][0-9]{0,5}(Mi|Gi|M|G))?$
                    type: string
                  variables:
                    items:
                      description: Variable is an environment variable, with a value
                        or that of a Secret's key.
                      properties:
                        name:
                          maxLength: 256
                          type: string
                        secretKeyRef:
                          description: SecretKey names one value of a Secret in the
                            same namespace.
                          properties:
                            key:
                              maxLength: 253
                              type: string
                            name:
                              maxLength: 253
                              type: string
                          required:
                          - key
                          - name
                          type: object
                        value:
                          maxLength: 32768
                          type: string
                      required:
                      - name
                      type: object
                    maxItems: 200
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                type: object
              snapshot:
                description: Snapshot is the Function's spec, without versioning.
                properties:
                  InvokeStrategy:
                    description: InvokeStrategy wraps the execution strategy.
                    properties:
                      ExecutionStrategy:
                        description: ExecutionStrategy picks the executor and its
                          scale.
                        properties:
                          ExecutorType:
                            enum:
                            - ""
                            - poolmgr
                            - newdeploy
                            - container
                            type: string
                          MaxScale:
                            minimum: 0
                            type: integer
                          MinScale:
                            minimum: 0
                            type: integer
                          SpecializationTimeout:
                            description: SpecializationTimeout bounds a call's wait
                              for an instance. It is at least 120.
                            maximum: 2147483647
                            type: integer
                          TargetCPUPercent:
                            maximum: 100
                            minimum: 0
                            type: integer
                          hpaBehavior:
                            nullable: true
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          hpaMetrics:
                            items:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            nullable: true
                            type: array
                        type: object
                        x-kubernetes-validations:
                        - message: MaxScale must be at least 1, and no less than MinScale
                          rule: '!has(self.ExecutorType) || !(self.ExecutorType in
                            [''newdeploy'', ''container'']) || (has(self.MaxScale)
                            && self.MaxScale >= 1 && (!has(self.MinScale) || self.MinScale
                            <= self.MaxScale))'
                      StrategyType:
                        enum:
                        - ""
                        - execution
                        type: string
                    type: object
                  concurrency:
                    description: Concurrency is the most instances under poolmgr.
                      0 means 500.
                    minimum: 0
                    type: integer
                  configmaps:
                    description: ConfigMaps appear as files, at /configs/<namespace>/<name>/<key>.
                    items:
                      description: Reference names another object.
                      properties:
                        name:
                          maxLength: 253
                          type: string
                        namespace:
                          description: Namespace must be blank or the namespace of
                            the referring object.
                          type: string
                      type: object
                    maxItems: 64
                    nullable: true
                    type: array
                  environment:
                    description: Reference names another object.
                    properties:
                      name:
                        maxLength: 253
                        type: string
                      namespace:
                        description: Namespace must be blank or the namespace of the
                          referring object.
                        type: string
                    type: object
                  functionTimeout:
                    description: FunctionTimeout bounds one call. 0 means 60.
                    maximum: 2147483647
                    minimum: 0
                    type: integer
                  idletimeout:
                    description: IdleTimeout is how long an unused instance is kept.
                      Absent means 120.
                    maximum: 2147483647
                    minimum: 0
                    type: integer
                  onceOnly:
                    description: OnceOnly gives each call a fresh poolmgr instance.
                    type: boolean
                  package:
                    description: FunctionPackage names a function's code.
                    properties:
                      functionName:
                        description: FunctionName is the entry point.
                        maxLength: 1024
                        type: string
                      packageref:
                        description: PackageReference names a Package.
                        properties:
                          name:
                            maxLength: 253
                            type: string
                          namespace:
                            description: Namespace must be blank or the namespace
                              of the referring object.
                            type: string
                          resourceversion:
                            description: ResourceVersion only signals a change.
                            type: string
                        type: object
                    type: object
                  podspec:
                    description: PodSpec is used only by the container executor.
                    nullable: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  requestsPerPod:
                    description: RequestsPerPod is the most calls at once in one poolmgr
                      instance. 0 means 1.
                    minimum: 0
                    type: integer
                  resources:
                    description: Resources override the environment's, except under
                      poolmgr.
                    nullable: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  retainPods:
                    description: RetainPods is how many poolmgr instances outlive
                      the idle timeout.
                    minimum: 0
                    type: integer
                  secrets:
                    description: Secrets appear as files, at /secrets/<namespace>/<name>/<key>.
                    items:
                      description: Reference names another object.
                      properties:
                        name:
                          maxLength: 253
                          type: string
                        namespace:
                          description: Namespace must be blank or the namespace of
                            the referring object.
                          type: string
                      type: object
                    maxItems: 64
                    nullable: true
                    type: array
                  versioning:
                    description: Versioning has Tenon keep FunctionVersions of the
                      function.
                    properties:
                      mode:
                        description: Mode auto, the default, makes a version of each
                          change once its Package is built.
                        enum:
                        - auto
                        - manual
                        type: string
                      retain:
                        description: Retain is how many versions are kept, beside
                          those that are in use. Absent means 10.
                        minimum: 1
                        type: integer
                    type: object
                required:
                - InvokeStrategy
                - environment
                - package
                type: object
            required:
            - functionGeneration
            - functionName
            - functionUID
            - packageDigest
            - publishedAt
            - sequence
            - snapshot
            type: object
            x-kubernetes-validations:
            - message: a version cannot be changed; publish another
              rule: self == oldSelf
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}
