package gpu

import "strings"

// PlainProfile returns the driver's name for a profile. A compute instance that
// fills its GPU instance, such as 3c.3g.40gb, is just 3g.40gb.
func PlainProfile(name string) string {
	if compute, rest, ok := strings.Cut(name, "c."); ok && strings.HasPrefix(rest, compute+"g.") {
		return rest
	}
	return name
}

// IsComputeInstance reports whether a profile is a part of a GPU instance, such as 1c.3g.40gb.
func IsComputeInstance(name string) bool {
	first, _, _ := strings.Cut(PlainProfile(name), ".")
	return strings.HasSuffix(first, "c")
}
