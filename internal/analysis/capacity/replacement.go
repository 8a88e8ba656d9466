package capacity

import corev1 "k8s.io/api/core/v1"

// Replacements returns a function that says what a pod of the cluster would ask for if it were made again.
func (u *Usage) Replacements() func(*corev1.Pod) []Ask { return newCounter(u).asksAfresh }

func (c *counter) asksAfresh(pod *corev1.Pod) []Ask {
	asks := c.requests(pod)
	for _, claim := range c.claimsOf(pod) {
		if claim.spec != nil {
			asks = append(asks, c.asksOf(claim.spec)...)
		}
	}
	return asks
}
