package site

// Scaling is what the input shows of the cluster's autoscalers.
type Scaling struct{}
