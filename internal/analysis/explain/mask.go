package explain

import "gpufleet.dev/gpufleet/internal/text/secret"

// HideCredentials masks the credentials in the report. It is a separate last step, because grouping must compare the real values.
func (r *Report) HideCredentials() {
	for i := range r.Groups {
		r.Groups[i].Value = secret.HideTree(r.Groups[i].Value)
	}
	for i := range r.Clusters {
		answer := &r.Clusters[i]
		answer.Value = secret.HideTree(answer.Value)
		for j := range answer.Origins {
			answer.Origins[j].hideCredentials()
		}
	}
}

func (o *Origin) hideCredentials() {
	o.Value = secret.HideTree(o.Value)
	for i := range o.Overrode {
		o.Overrode[i].Value = secret.HideTree(o.Overrode[i].Value)
	}
}
