---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: functions.fission.io
spec:
  group: fission.io
  names:
    kind: Function
    listKind: FunctionList
    plural: functions
    shortNames:
    - fn
    singular: function
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.environment.name
      name: Environment
      type: string
    - jsonPath: .spec.package.packageref.name
      name: Package
      type: string
    - jsonPath: .spec.InvokeStrategy.ExecutionStrategy.ExecutorType
      name: Executor
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: Function is code from a Package, run in an Environment.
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
            description: FunctionSpec says what a function runs and how it scales.
              Times are seconds.
            properties:
              InvokeStrategy:
                description: InvokeStrategy wraps the execution strategy.
                properties:
                  ExecutionStrategy:
                    description: ExecutionStrategy picks the executor and its scale.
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
                        description: SpecializationTimeout bounds a call's wait for
                          an instance. It is at least 120.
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
                      rule: '!has(self.ExecutorType) || !(self.ExecutorType in [''newdeploy'',
                        ''container'']) || (has(self.MaxScale) && self.MaxScale >=
                        1 && (!has(self.MinScale) || self.MinScale <= self.MaxScale))'
                  StrategyType:
                    enum:
                    - ""
                    - execution
                    type: string
                type: object
              concurrency:
                description: Concurrency is the most instances under poolmgr. 0 means
                  500.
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
                      description: Namespace must be blank or the namespace of the
                        referring object.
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
                    description: Namespace must be blank or the namespace of the referring
                      object.
                    type: string
                type: object
              functionTimeout:
                description: FunctionTimeout bounds one call. 0 means 60.
                maximum: 2147483647
                minimum: 0
                type: integer
              idletimeout:
                description: IdleTimeout is how long an unused instance is kept. Absent
                  means 120.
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
                        description: Namespace must be blank or the namespace of the
                          referring object.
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
                description: Resources override the environment's, except under poolmgr.
                nullable: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              retainPods:
                description: RetainPods is how many poolmgr instances outlive the
                  idle timeout.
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
                      description: Namespace must be blank or the namespace of the
                        referring object.
                      type: string
                  type: object
                maxItems: 64
                nullable: true
                type: array
              versioning:
                description: Versioning has Tenon keep FunctionVersions of the function.
                properties:
                  mode:
                    description: Mode auto, the default, makes a version of each change
                      once its Package is built.
                    enum:
                    - auto
                    - manual
                    type: string
                  retain:
                    description: Retain is how many versions are kept, beside those
                      that are in use. Absent means 10.
                    minimum: 1
                    type: integer
                type: object
            required:
            - InvokeStrategy
            - environment
            - package
            type: object
          status:
            description: FunctionStatus says whether a function can be called.
            properties:
              conditions:
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              revision:
                description: |-
                  Revision changes with the code, entry point or environment. Once it is
                  written, no new call reaches an earlier revision.
                type: string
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
