package workload

import "gpufleet.dev/gpufleet/internal/text/values"

func onePod(at found, _ Object, _ Runtimes) []Template { return fromTemplate(at.name, at.Value, 1) }

func replicas(at found, _ Object, _ Runtimes) []Template {
	return fromTemplate(at.name, at.Get("template"), count(at.Get("replicas"), 1))
}

func volcanoTask(at found, _ Object, _ Runtimes) []Template {
	return fromTemplate(at.name, at.Get("template"), count(at.Get("replicas"), 0))
}

func replicatedJob(at found, _ Object, _ Runtimes) []Template {
	job := at.At("template.spec")
	return fromTemplate(at.name, job.Get("template"), count(at.Get("replicas"), 1)*podsOfJob(job))
}

func podsOfJob(spec *values.Value) int {
	parallelism := count(spec.Get("parallelism"), 1)
	return min(parallelism, count(spec.Get("completions"), parallelism))
}

func leaderAndWorkers(at found, o Object, _ Runtimes) []Template {
	groups := count(o.Tree.Get("spec", "replicas"), 1)
	size := count(at.Get("size"), 1)
	leader := fromTemplate("leaderTemplate", at.Get("leaderTemplate"), groups)
	workers := size - len(leader)
	if workers <= 0 && !at.Get("size").IsPlaceholder() {
		return leader
	}
	return append(leader, fromTemplate("workerTemplate", at.Get("workerTemplate"), groups*workers)...)
}

func rayWorkers(at found, _ Object, _ Runtimes) []Template {
	groups := max(count(at.Get("replicas"), 0), count(at.Get("minReplicas"), 0))
	groups = min(groups, count(at.Get("maxReplicas"), groups))
	return fromTemplate(at.name, at.Get("template"), groups*count(at.Get("numOfHosts"), 1))
}

// unlessSelected reads the cluster of a RayJob, which makes none if it selects one that exists.
func unlessSelected(read reader) reader {
	return func(at found, o Object, runtimes Runtimes) []Template {
		if len(o.Tree.Get("spec", "clusterSelector").Fields()) > 0 {
			return nil
		}
		return read(at, o, runtimes)
	}
}
