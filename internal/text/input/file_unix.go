//go:build unix

package input

import "syscall"

const explicitFlags = syscall.O_NOFOLLOW | syscall.O_NONBLOCK
