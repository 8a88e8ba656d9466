// Command gpufleet checks, renders and rolls out the NVIDIA GPU set-up of Kubernetes clusters.
package main

import (
	"os"

	"gpufleet.dev/gpufleet/internal/ui/cli"
)

func main() { os.Exit(cli.Main()) }
