package site

// Selecting returns the NVIDIADrivers that may select a node, or else the default ones.
func (d Driver) Selecting(label func(key string) (string, Truth)) []DriverResource {
	var selecting, defaults []DriverResource
	for _, r := range d.Resources {
		if r.Default {
			defaults = append(defaults, r)
		} else if r.Selects(label) != No {
			selecting = append(selecting, r)
		}
	}
	if len(selecting) == 0 {
		return defaults
	}
	return selecting
}
