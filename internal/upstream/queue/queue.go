// Package queue reads the objects of Kueue, KAI and Volcano.
package queue

import "gpufleet.dev/gpufleet/internal/model/site"

// Kinds are the kinds that Read takes.
var Kinds []*site.CustomKind

// Read returns the queues that objects of Kinds describe.
func Read([]site.CustomObject, *site.Site) site.Queues { return site.Queues{} }
