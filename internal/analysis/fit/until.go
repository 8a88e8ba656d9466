package fit

// Until returns a copy of the Cluster that stops work once done is closed. A pod that
// has not been evaluated by then is reported to fit, with a note in Verdict.Unknown.
func (c *Cluster) Until(done <-chan struct{}) *Cluster {
	limited := *c
	limited.until = done
	return &limited
}

// A signal is a channel that is closed to stop work. A nil signal is never closed.
type signal <-chan struct{}

func (s signal) closed() bool {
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
