package site

// Queues are what the input shows of Kueue, KAI and Volcano.
type Queues struct{}
