// Package bench holds the benchmarks that run the built program beside another
// tool, on generated input. Each reports ratios of the same run.
package bench
