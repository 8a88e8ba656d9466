package client_test

import (
	"context"
	"fmt"
	"log"

	"gpufleet.dev/gpufleet/client"
)

// The fleet's profile says that AKS installs the driver, and only the cloud's own list of pools can confirm it.
func ExampleCollectSnapshot() {
	ctx := context.Background()
	for _, pools := range []string{"", "../examples/campus/snapshots/burst-pools.json"} {
		// Without From, this reads the cluster of the kubeconfig.
		snapshot, err := client.CollectSnapshot(ctx, client.SnapshotOptions{
			From:        []string{"../examples/campus/snapshots/burst.yaml"},
			AKSGPUPools: pools,
		})
		if err != nil {
			log.Fatal(err)
		}
		findings, err := client.Check(ctx, client.CheckOptions{Paths: []string{"../examples/campus"}, Cluster: "burst", Snapshot: snapshot})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println("findings:", len(findings))
		for _, f := range findings {
			fmt.Println(f.Message)
		}
	}
	// Output:
	// findings: 1
	// K8s.aks-gpu-pools.gpu-driver must be "Install", and there is no measurement
	// findings: 0
}

func ExampleCheck() {
	findings, err := client.Check(context.Background(), client.CheckOptions{
		Paths: []string{"../examples/values/gpu-operator.yaml", "../examples/values/dra-driver.yaml"},
	})
	if err != nil {
		log.Fatal(err)
	}
	for _, f := range findings {
		fmt.Printf("%s:%d: %s %s\n", f.File, f.Line, f.Severity, f.Rule)
	}
	// Output:
	// ../examples/values/dra-driver.yaml:5: error dual-advertiser
	// ../examples/values/gpu-operator.yaml:4: error misplaced-key
}
