package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// KubernetesWatchTrigger calls a function when objects in its namespace change.
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="self.metadata.name.matches('^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$')",message="metadata.name must be at most 63 lower-case letters, digits and hyphens"
// +kubebuilder:printcolumn:name=Type,type=string,JSONPath=`.spec.type`
// +kubebuilder:printcolumn:name=Function,type=string,JSONPath=`.spec.functionref.name`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type KubernetesWatchTrigger struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
	Decoding          `json:"-"`
	// +required
	Spec   KubernetesWatchTriggerSpec   `json:"spec"`
	Status KubernetesWatchTriggerStatus `json:"status,omitzero"`
}

// KubernetesWatchTriggerStatus says whether a trigger watches.
type KubernetesWatchTriggerStatus struct {
	// LastResult is the status of the last call, or why there was none.
	LastResult string `json:"lastResult,omitempty"`
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// KubernetesWatchTriggerSpec says what to watch.
type KubernetesWatchTriggerSpec struct {
	// +required
	// +kubebuilder:validation:MinLength=1
	Namespace string `json:"namespace"`
	// +required
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.lowerAscii() in ['pod', 'service', 'replicationcontroller', 'job']",message="must be pod, service, replicationcontroller or job"
	Type string `json:"type"`
	// +nullable
	LabelSelector map[string]string `json:"labelselector,omitempty"`
	// +required
	FunctionReference FunctionReference `json:"functionref"`
}

// MessageQueueTrigger calls a function for each message of a topic.
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="self.metadata.name.matches('^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$')",message="metadata.name must be at most 63 lower-case letters, digits and hyphens"
// +kubebuilder:printcolumn:name=Type,type=string,JSONPath=`.spec.messageQueueType`
// +kubebuilder:printcolumn:name=Topic,type=string,JSONPath=`.spec.topic`
// +kubebuilder:printcolumn:name=Function,type=string,JSONPath=`.spec.functionref.name`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type MessageQueueTrigger struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
	Decoding          `json:"-"`
	// +required
	Spec   MessageQueueTriggerSpec   `json:"spec"`
	Status MessageQueueTriggerStatus `json:"status,omitzero"`
}

// MessageQueueTriggerStatus says whether a trigger consumes.
type MessageQueueTriggerStatus struct {
	// Consumed is the Kafka topic and group for which the trigger has had offsets.
	Consumed string `json:"consumed,omitempty"`
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// MessageQueueTriggerSpec names a broker's topics.
// +kubebuilder:validation:XValidation:rule="!has(self.mqtkind) || self.mqtkind != 'fission' || (has(self.messageQueueType) && self.messageQueueType in ['kafka', 'nats-jetstream'])",message="mqtkind fission takes only messageQueueType kafka or nats-jetstream"
type MessageQueueTriggerSpec struct {
	FunctionReference FunctionReference `json:"functionref,omitzero"`
	// +kubebuilder:validation:Enum="";fission;keda
	Kind string `json:"mqtkind,omitempty"`
	// +kubebuilder:validation:Enum="";kafka;rabbitmq;redis;stan;nats-jetstream;gcp-pubsub;aws-sqs-queue;aws-kinesis-stream
	MessageQueueType string `json:"messageQueueType,omitempty"`
	// +required
	Topic           string `json:"topic"`
	ResponseTopic   string `json:"respTopic,omitempty"`
	ErrorTopic      string `json:"errorTopic,omitempty"`
	MaxRetries      int    `json:"maxRetries,omitempty"`
	ContentType     string `json:"contentType,omitempty"`
	PollingInterval *int32 `json:"pollingInterval,omitempty"`
	CooldownPeriod  *int32 `json:"cooldownPeriod,omitempty"`
	MinReplicaCount *int32 `json:"minReplicaCount,omitempty"`
	MaxReplicaCount *int32 `json:"maxReplicaCount,omitempty"`
	// +nullable
	Metadata map[string]string `json:"metadata,omitempty"`
	Secret   string            `json:"secret,omitempty"`
	// +kubebuilder:pruning:PreserveUnknownFields
	// +nullable
	PodSpec *runtime.RawExtension `json:"podspec,omitempty"`
}

// TimeTriggerList is a list of TimeTriggers.
// +kubebuilder:object:root=true
type TimeTriggerList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	// +required
	Items []TimeTrigger `json:"items"`
}

// KubernetesWatchTriggerList is a list of KubernetesWatchTriggers.
// +kubebuilder:object:root=true
type KubernetesWatchTriggerList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	// +required
	Items []KubernetesWatchTrigger `json:"items"`
}

// MessageQueueTriggerList is a list of MessageQueueTriggers.
// +kubebuilder:object:root=true
type MessageQueueTriggerList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	// +required
	Items []MessageQueueTrigger `json:"items"`
}
