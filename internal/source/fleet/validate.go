package fleet

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// longestRelease is Helm's limit on the name of a release.
const longestRelease = 53

var (
	sha256Hex  = regexp.MustCompile(`^(sha256:)?[0-9a-f]{64}$`)
	gitObject  = regexp.MustCompile(`^[0-9a-f]{40}$`)
	repository = regexp.MustCompile(`^(https?|oci)://[^\s]+$`)
)

// validate checks the settings outside pools, classes and profiles.
func (c *Cluster) validate() {
	s := &c.Spec
	if _, isInt := s.Tree().Get("format").Int(); isInt && s.Format < 1 {
		c.problem(s.Pos("format"), "gpu.format must be %d, and is %d", Format, s.Format)
	}
	oneOf(c, s.Pos("migStrategy"), "gpu.migStrategy", s.MIGStrategy, site.StrategyMixed, site.StrategySingle)
	for _, component := range []*Component{s.Components.Operator, s.Components.OperatorOCP, s.Components.DRA, s.Components.DRAOCP} {
		if component != nil {
			c.validateComponent(component)
		}
	}
	c.validateArgoCD(s.ArgoCD)
	c.validateFlux(s.Flux)
	c.validateFence(s.Fence)
	c.validateController(s.Controller)
	for _, k := range s.Constraints {
		c.validateConstraint(k)
	}
	for _, name := range slices.Sorted(maps.Keys(s.Hosts)) {
		c.validateHost(name, s.Hosts[name])
	}
	for _, f := range s.Tree().Get("quotas").Fields() {
		c.validateName(f.Pos, "the namespace", f.Key, validation.IsDNS1123Label)
		for _, class := range f.Value.Fields() {
			if s.Quotas[f.Key][class.Key] < 0 {
				c.problem(class.Value.Pos(), "gpu.quotas.%s.%s must be 0 or more", f.Key, class.Key)
			}
		}
	}
	for _, w := range s.Waivers {
		if w.Rule == "" || strings.TrimSpace(w.Reason) == "" {
			c.problem(w.Pos(), "a waiver needs a rule and a reason")
		}
		if w.Tree().Get("nodes").Kind() == values.Null {
			c.problem(w.Pos("nodes"), "a waiver's nodes are empty; list them, or leave the key out to mean all")
		}
	}
}

func (c *Cluster) validateComponent(component *Component) {
	if component.Namespace != "" {
		c.validateName(component.Pos("namespace"), "the namespace", component.Namespace, validation.IsDNS1123Label)
	}
	if component.Release != "" {
		c.validateName(component.Pos("release"), "the release name", component.Release, func(name string) []string {
			if len(name) > longestRelease {
				return []string{validation.MaxLenError(longestRelease)}
			}
			return validation.IsDNS1123Subdomain(name)
		})
	}
	c.validateArchive(component.Source, component.Repository, component.SHA256)
	if o := component.Origin; o != nil && isMap(o.Source) {
		c.validateOrigin(o)
	}
	if d := component.Derived; d != nil && isMap(d.Source) {
		c.validateArchive(d.Source, d.Repository, d.SHA256)
		c.validateDerivedVersion(component)
		if d.Repository == "" {
			c.problem(d.Pos(), "a derived chart needs the repository that contains it")
		}
	}
	if v := component.Values; v != nil && v.Kind() != values.Map {
		c.problem(v.Pos(), "a component's values must be a map, and are %s", v.Kind())
		component.Values = nil
	}
}

// isMap reports whether a struct was decoded from a map. Anything else is a problem already, and its empty fields are no other.
func isMap(s values.Source) bool { return s.Tree().Kind() == values.Map }

// CheckRepository fails unless a fleet can install charts from url.
func CheckRepository(url string) error {
	if !repository.MatchString(url) {
		return fmt.Errorf("a repository must be a URL that begins with https:// or oci://, and is %q", url)
	}
	return nil
}

func (c *Cluster) validateOrigin(o *Origin) {
	if !gitObject.MatchString(o.Commit) {
		c.problem(o.Pos("commit"), "source.commit must be a whole commit, as 40 hexadecimal digits in lower case, and is %q", o.Commit)
	}
	if o.TagObject != "" && !gitObject.MatchString(o.TagObject) {
		c.problem(o.Pos("tagObject"), "source.tagObject must be 40 hexadecimal digits in lower case, and is %q", o.TagObject)
	}
}

func (c *Cluster) validateArchive(at values.Source, url, digest string) {
	if err := CheckRepository(url); url != "" && err != nil {
		c.problem(at.Pos("repository"), "%v", err)
	}
	if digest != "" && !sha256Hex.MatchString(digest) {
		c.problem(at.Pos("sha256"), "sha256 must be 64 hexadecimal digits")
	}
}

func (c *Cluster) validateConstraint(k Constraint) {
	if _, err := k.Parse(); err != nil {
		c.problem(k.Pos(), "%v", err)
	}
}
