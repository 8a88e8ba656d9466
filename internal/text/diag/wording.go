package diag

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Count returns "1 node" or "3 nodes", for a noun whose plural adds an s.
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// List joins names with commas. It shortens a long list to the first few names and a count of the rest.
func List(names []string) string {
	const shown = 6
	if len(names) <= shown+1 {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}

// Nearest returns the candidate that is closest to name, and whether name is close enough to
// be a typo of it. Ties go to the earlier candidate.
func Nearest(name string, candidates []string) (nearest string, typo bool) {
	// name is user input, and computing a distance takes time in proportion to the product of both lengths.
	const longest = 256
	name = strings.ToLower(name[:min(len(name), longest)])
	best := -1
	for _, c := range candidates {
		if d := levenshtein.ComputeDistance(name, strings.ToLower(c)); best < 0 || d < best {
			nearest = c
			best = d
		}
	}
	return nearest, best >= 0 && best <= min(2, (len(name)+1)/3)
}
