package v1

// Reference names another object.
type Reference struct {
	// Namespace must be blank or the namespace of the referring object.
	Namespace string `json:"namespace,omitempty"`
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name,omitempty"`
}

// The ways in which a trigger picks its function.
const (
	ReferenceByName    = "name"
	ReferenceByWeights = "function-weights"
)

// FunctionReference names the function of a trigger, in the trigger's namespace.
// +kubebuilder:validation:XValidation:rule="self.type != 'name' || (has(self.name) && size(self.name) > 0)",message="name is required when type is name"
// +kubebuilder:validation:XValidation:rule="self.type != 'function-weights' || (has(self.functionweights) && size(self.functionweights) > 0)",message="functionweights is required when type is function-weights"
// +kubebuilder:validation:XValidation:rule="!has(self.alias) || !has(self.version)",message="set alias or version, and not both"
// +kubebuilder:validation:XValidation:rule="self.type == 'name' || (!has(self.alias) && !has(self.version))",message="alias and version need the type name"
type FunctionReference struct {
	// +required
	// +kubebuilder:validation:Enum=name;function-weights
	Type string `json:"type"`
	// +kubebuilder:validation:MaxLength=63
	Name string `json:"name,omitempty"`
	// Alias names a FunctionAlias of the function, which is looked up for each call.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Alias string `json:"alias,omitempty"`
	// Version names a FunctionVersion of the function.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Version string `json:"version,omitempty"`
	// FunctionWeights shares the calls of an HTTPTrigger between functions.
	// +nullable
	// +kubebuilder:validation:MaxProperties=64
	FunctionWeights map[string]int64 `json:"functionweights,omitempty"`
}

// Weights returns each function that r names, with its share of the calls.
func (r *FunctionReference) Weights() map[string]int64 {
	if r.Type == ReferenceByWeights {
		return r.FunctionWeights
	}
	return map[string]int64{r.Name: 1}
}
