package apply

import (
	"fmt"
	"strconv"
	"strings"
)

// A Limit is a number of nodes, or a percentage of the GPU nodes. It can serve as a flag's value.
type Limit struct {
	N       int
	Percent bool
}

// Of returns the limit for a cluster with that many GPU nodes. A percentage is rounded up.
func (l Limit) Of(gpuNodes int) int {
	if l.Percent {
		return max(1, (gpuNodes*l.N+99)/100)
	}
	return l.N
}

func (l Limit) String() string {
	if l.Percent {
		return strconv.Itoa(l.N) + "%"
	}
	return strconv.Itoa(l.N)
}

// Set reads "3" or "25%".
func (l *Limit) Set(text string) error {
	digits, percent := strings.CutSuffix(text, "%")
	n, err := strconv.Atoi(digits)
	if err != nil || n < 1 || percent && n > 100 {
		return fmt.Errorf("%q is neither a number of nodes from 1 nor a percentage from 1%% to 100%%", text)
	}
	*l = Limit{n, percent}
	return nil
}

// Type names the flag's values in its help.
func (Limit) Type() string { return "N|N%" }
