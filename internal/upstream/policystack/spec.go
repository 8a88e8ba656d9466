package policystack

import (
	"errors"

	"gpufleet.dev/gpufleet/internal/text/values"
)

// A spec is the values under stack.<key>.
type spec struct {
	values.Source
	Enabled bool             `json:"enabled"`
	Config  *values.Value    `json:"config"`
	Toggles map[string]*bool `json:"toggles"`
	Default struct {
		Categories []string `json:"categories"`
		Controls   []string `json:"controls"`
		Standards  []string `json:"standards"`
	} `json:"default"`

	Policies            []policySpec  `json:"policies"`
	ConfigPolicies      []entry       `json:"configPolicies"`
	OperatorPolicies    *values.Value `json:"operatorPolicies"`
	CertificatePolicies []entry       `json:"certificatePolicies"`
	PolicySets          []setSpec     `json:"policySets"`

	OrderPolicies           bool `json:"orderPolicies"`
	OrderManifests          bool `json:"orderManifests"`
	SuffixTemplateNames     bool `json:"suffixTemplateNames"`
	DisablePlacements       bool `json:"disablePlacements"`
	UsePolicySetsPlacements bool `json:"usePolicySetsPlacements"`

	// entries are those of all three kinds, in the order in which they are rendered.
	entries []*entry
	// isSwitchable is set if a layer can turn on any policy or entry, with no toggle declared for it.
	isSwitchable bool
	// blockers are the errors in the values that prevent rendering once the element is enabled.
	blockers Problems
}

type policySpec struct {
	values.Source
	Name              string           `json:"name"`
	Enabled           bool             `json:"enabled"`
	Description       string           `json:"description"`
	Categories        []string         `json:"categories"`
	Controls          []string         `json:"controls"`
	Standards         []string         `json:"standards"`
	Severity          string           `json:"severity"`
	RemediationAction string           `json:"remediationAction"`
	Disabled          bool             `json:"disabled"`
	Dependencies      []dependencySpec `json:"dependencies"`
	OrderManifests    *bool            `json:"orderManifests"`
	// Namespace is accepted and ignored, as in the library.
	Namespace          string `json:"namespace"`
	HubTemplateOptions struct {
		ServiceAccountName string `json:"serviceAccountName"`
	} `json:"hubTemplateOptions"`
}

type setSpec struct {
	values.Source
	Name        string   `json:"name"`
	Enabled     bool     `json:"enabled"`
	Description string   `json:"description"`
	Policies    []string `json:"policies"`
}

type dependencySpec struct {
	values.Source
	Name       string `json:"name"`
	Kind       kind   `json:"kind"`
	APIVersion string `json:"apiVersion"`
	Namespace  string `json:"namespace"`
	Compliance string `json:"compliance"`
	PolicyRef  string `json:"policyRef"`
	Release    string `json:"release"`
	Element    string `json:"element"`
	Raw        bool   `json:"raw"`
}

// An entry declares the templates of a policy. A field with the tag "of" is read only for those kinds.
type entry struct {
	values.Source
	Name              string           `json:"name"`
	Enabled           bool             `json:"enabled"`
	PolicyRef         string           `json:"policyRef"`
	Description       string           `json:"description"`
	Severity          string           `json:"severity"`
	RemediationAction string           `json:"remediationAction"`
	ExtraDependencies []dependencySpec `json:"extraDependencies"`
	WaitForOperator   names            `json:"waitForOperator"`
	IgnorePending     bool             `json:"ignorePending"`

	ComplianceType    string        `json:"complianceType" of:"ConfigurationPolicy OperatorPolicy"`
	NamespaceSelector *values.Value `json:"namespaceSelector" of:"ConfigurationPolicy CertificatePolicy"`
	DisableTemplating bool          `json:"disableTemplating" of:"ConfigurationPolicy CertificatePolicy"`

	TemplateNames            []*values.Value `json:"templateNames" of:"ConfigurationPolicy"`
	RawTemplate              bool            `json:"rawTemplate" of:"ConfigurationPolicy"`
	EnableTemplateParameters bool            `json:"enableTemplateParameters" of:"ConfigurationPolicy"`
	TemplateParameters       *values.Value   `json:"templateParameters" of:"ConfigurationPolicy"`
	PruneObjectBehavior      string          `json:"pruneObjectBehavior" of:"ConfigurationPolicy"`
	CustomMessage            byCompliance    `json:"customMessage" of:"ConfigurationPolicy"`
	EvaluationInterval       byCompliance    `json:"evaluationInterval" of:"ConfigurationPolicy"`

	Namespace       string        `json:"namespace" of:"OperatorPolicy"`
	DisplayName     string        `json:"displayName" of:"OperatorPolicy"`
	Versions        []string      `json:"versions" of:"OperatorPolicy"`
	UpgradeApproval string        `json:"upgradeApproval" of:"OperatorPolicy"`
	OperatorGroup   operatorGroup `json:"operatorGroup" of:"OperatorPolicy"`
	Subscription    subscription  `json:"subscription" of:"OperatorPolicy"`
	RemovalBehavior removal       `json:"removalBehavior" of:"OperatorPolicy"`

	LabelSelector        *values.Value `json:"labelSelector" of:"CertificatePolicy"`
	MinimumDuration      string        `json:"minimumDuration" of:"CertificatePolicy"`
	MinimumCADuration    string        `json:"minimumCADuration" of:"CertificatePolicy"`
	MaximumDuration      string        `json:"maximumDuration" of:"CertificatePolicy"`
	MaximumCADuration    string        `json:"maximumCADuration" of:"CertificatePolicy"`
	AllowedSANPattern    string        `json:"allowedSANPattern" of:"CertificatePolicy"`
	DisallowedSANPattern string        `json:"disallowedSANPattern" of:"CertificatePolicy"`

	kind kind
	// converters are the files that write the objects.
	converters []converterRef
	// config lies over the element's config in the converters' .Config.
	config *values.Value
	// clusterMonitoring is set if OpenShift's monitoring is to scrape an operator's namespace.
	clusterMonitoring bool
}

type converterRef struct {
	values.Source
	Name                   string        `json:"name"`
	ComplianceType         string        `json:"complianceType"`
	MetadataComplianceType string        `json:"metadataComplianceType"`
	RecordDiff             string        `json:"recordDiff"`
	RecreateOption         string        `json:"recreateOption"`
	ObjectSelector         *values.Value `json:"objectSelector"`
}

type byCompliance struct {
	Compliant    string `json:"compliant"`
	Noncompliant string `json:"noncompliant"`
}

type operatorGroup struct {
	Name             string   `json:"name"`
	TargetNamespaces []string `json:"targetNamespaces"`
}

type subscription struct {
	Name            string        `json:"name"`
	Channel         string        `json:"channel"`
	Source          string        `json:"source"`
	SourceNamespace string        `json:"sourceNamespace"`
	StartingCSV     string        `json:"startingCSV"`
	Config          *values.Value `json:"config"`
}

type removal struct {
	OperatorGroups            string `json:"operatorGroups"`
	Subscriptions             string `json:"subscriptions"`
	ClusterServiceVersions    string `json:"clusterServiceVersions"`
	CustomResourceDefinitions string `json:"customResourceDefinitions"`
}

// names is written as one name or as a list of them.
type names []string

func (n *names) UnmarshalValue(v *values.Value) error {
	items := v.Items()
	if v.Kind() != values.List {
		items = []*values.Value{v}
	}
	for _, item := range items {
		if !item.IsScalar() {
			return errors.New("must be a name or a list of names")
		}
		if item.Text() != "" {
			*n = append(*n, item.Text())
		}
	}
	return nil
}

// isOn reports whether something is enabled. A toggle with its name overrides enabled.
func (s *spec) isOn(name string, enabled bool) bool {
	if toggle := s.Toggles[name]; toggle != nil {
		return *toggle
	}
	return enabled
}

// mayBeOn reports whether something is enabled, or a layer could enable it.
func (s *spec) mayBeOn(name string, enabled bool) bool {
	return enabled || s.isSwitchable || s.Toggles[name] != nil
}
