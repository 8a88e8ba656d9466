//go:build !unix

package input

const explicitFlags = 0
