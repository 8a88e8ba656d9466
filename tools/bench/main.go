// Command bench runs the benchmarks that have a target, one after another, and
// prints the table of docs/performance.md. Run it from the root of the repository.
// Given names of benchmarks, it runs only those.
package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// run returns an error if a benchmark fails, but not if it only misses its target.
func run(only []string) (err error) {
	chosen := benchmarks
	if len(only) > 0 {
		chosen = nil
	}
	for _, name := range only {
		i := slices.IndexFunc(benchmarks, func(b benchmark) bool { return b.name == name })
		if i < 0 {
			return fmt.Errorf("there is no benchmark %q; tools/bench/targets.go names them", name)
		}
		chosen = append(chosen, benchmarks[i])
	}
	table := tableHead
	for _, b := range chosen {
		var output bytes.Buffer
		cmd := exec.Command("go", "test", "-run", "^$", "-bench", "^Benchmark"+b.name+"$", "-timeout", "30m", "-v", "./"+b.pkg)
		cmd.Stdout = io.MultiWriter(&output, os.Stderr)
		cmd.Stderr = os.Stderr
		if failure := cmd.Run(); failure != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", b.name, failure))
			output.Reset()
		}
		table += b.rows(parse(output.String()))
	}
	fmt.Print(table)
	return err
}
