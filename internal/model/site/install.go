package site

// InstallOf returns how the operator's or the DRA driver's chart is installed. It is empty if s is nil or lacks the chart.
func (s *Site) InstallOf(chart Chart) Install {
	switch {
	case s == nil:
		return Install{}
	case chart == OperatorChart && s.Operator != nil:
		return s.Operator.Install
	case chart == DRAChart && s.DRA != nil:
		return s.DRA.Install
	}
	return Install{}
}
