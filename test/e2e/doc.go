// Package e2e tests the built gpufleet against a real control plane with
// simulated GPU nodes, under the roles of deploy/rbac.yaml.
package e2e
