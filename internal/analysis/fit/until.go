package fit

// Until returns the Cluster that stops work once done is closed. Whatever it has
// not judged by then fits, for all that is known.
func (c *Cluster) Until(done <-chan struct{}) *Cluster {
	hurried := *c
	hurried.until = done
	return &hurried
}

// A signal is given by closing it. A nil one never is.
type signal <-chan struct{}

func (s signal) given() bool {
	select {
	case <-s:
		return true
	default:
		return false
	}
}

func unfinished() Verdict {
	return Verdict{Fits: true, Reasons: []Reason{}, Unknown: []string{"what there was no time to evaluate"}}
}
