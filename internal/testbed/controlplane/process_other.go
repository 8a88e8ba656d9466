//go:build !linux

package controlplane

import "syscall"

// dieWithParent has no equivalent outside Linux, where only Stop ends a child.
func dieWithParent() *syscall.SysProcAttr { return nil }
