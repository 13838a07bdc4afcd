package buildkit

import "syscall"

// dieWithParent keeps a killed imgsmith from leaving its daemon behind.
func dieWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM} }
