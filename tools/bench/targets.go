package main

func memory(mib float64) measure {
	return measure{what: "peak MiB", unit: "MiB", target: target{under, mib}}
}

var seconds = measure{what: "seconds", unit: "s"}

var benchmarks = []benchmark{
	{"test/bench", "CheckJSON", "`check`, 5,000 nodes as JSON", []measure{
		{what: "time ÷ `jq empty`", unit: "x-time", target: target{atMost, 0.5}},
		{what: "CPU ÷ `jq empty`", unit: "x-cpu"},
		seconds, memory(200),
	}},
	{"test/bench", "CheckYAML", "the same as YAML", []measure{seconds, memory(300)}},
	{"test/bench", "CheckTenfold", "`check`, 5,000 nodes", []measure{
		{what: "time ÷ 500 nodes", unit: "x-time", target: target{atMost, 11}},
	}},
	{"test/bench", "CheckCampus", "`check examples/campus`", []measure{
		{what: "time ÷ `helm version`", unit: "x-time", target: target{under, 1}},
	}},
	{"test/bench", "CheckRepository", "`check`, a repository of 5,000 files and 200 Kustomizations", []measure{
		{what: "time ÷ only walking it", unit: "x-time", target: target{atMost, 3}},
		{what: "time of ten times that size ÷ this", unit: "x-time-for-10x", target: target{atMost, 11}},
		seconds, memory(300),
	}},
	{"test/bench", "Snapshot", "`snapshot -o json`, 5,000 live nodes", []measure{
		{what: "time ÷ `kubectl get nodes -o json`", unit: "x-time", target: target{atMost, 0.25}},
		seconds,
	}},
	{"test/bench", "RenderForACM", "`render`, 1,000 clusters of 10 elements", []measure{
		{what: "time of `helm template` ÷ ours", unit: "x-faster-than-helm", target: target{atLeast, 50}},
		{what: "time ÷ 100 clusters", unit: "x-time-for-10x", target: target{atMost, 11}},
		seconds, memory(300),
	}},
	{"internal/analysis/fit", "FitsNowhere", "`fit`, a pod that none of 5,000 nodes takes", []measure{
		{what: "ms, the slowest case", unit: "ns/op", per: 1e6, target: target{under, 1}},
	}},
	{"test/bench", "Repartition", "the search of `suggest`, the worst of 20 clusters of up to 1,000 nodes", []measure{
		{what: "seconds", unit: "s", target: target{under, 5}},
		{what: "seconds of a greedy choice", unit: "greedy-s"},
		memory(300),
	}},
	{"test/bench", "Suggest", "`suggest`, 1,000 nodes and 19,000 pods, with its check and plan", []measure{
		{what: "time ÷ `plan` of its result", unit: "x-time"},
		seconds, {what: "peak MiB", unit: "MiB"},
	}},
	{"test/e2e", "WebhookOn5000Nodes", "`serve`, 1,000 reviews a second, 5,000 nodes", []measure{
		{what: "p99 ms", unit: "p99-ms", only: "steady", target: target{under, 10}},
		{what: "p99 ms, a node changing every 2 s", unit: "p99-ms", only: "changes", target: target{under, 10}},
		memory(300),
	}},
	{"test/e2e", "ControllerWith500NodesJoining", "`controller`, 500 nodes joining 5,000 at once", []measure{
		{what: "added p99 ms", unit: "added-p99-ms", target: target{atMost, 1000}},
		{what: "p99 ms over the ideal, with the simulation's own delay", unit: "over-ideal-p99-ms"},
		{what: "writes to a Node", unit: "writes/node", target: target{atMost, 4}},
		{what: "requests at rest", unit: "requests-at-rest", target: target{atMost, 0}},
		{what: "CPU ms per node", unit: "cpu-ms/node"},
		memory(200),
	}},
	{"internal/live/apply", "RolloutOf500Nodes", "`apply`, 500 nodes, 25 at a time", []measure{
		{what: "time ÷ the ideal schedule", unit: "x-ideal", target: target{atMost, 1.15}},
		{what: "writes to a Node", unit: "writes/node", target: target{atMost, 6}},
	}},
	{"test/e2e", "MemoryOfApplyOn5000Nodes", "`apply`, 5,000 nodes and 45,000 pods", []measure{memory(300)}},
}
