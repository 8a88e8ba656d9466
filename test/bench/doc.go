// Package bench contains the benchmarks that compare the built program with another tool, on
// generated input. Each reports ratios that were measured in the same run.
package bench
