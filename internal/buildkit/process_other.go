//go:build !linux

package buildkit

import "syscall"

func dieWithParent() *syscall.SysProcAttr { return nil }
