package here

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	// markName is a variable that a job's descendants inherit. It finds those that have left its process group.
	markName = "IMGSMITH_JOB"
	// grace is how long a signal gets to take effect. A process that is stuck in the driver never dies.
	grace = 250 * time.Millisecond
)

// follow waits for a started job until its deadline, and then ends whatever is left of it.
func follow(ctx context.Context, command *exec.Cmd, mark string, timeout time.Duration) (exitCode int, ended bool) {
	done := make(chan struct{})
	go func() {
		_ = command.Wait() // the state says how it ended
		close(done)
	}()
	leader := command.Process.Pid
	defer killAll(leader, mark)
	select {
	case <-done:
		return exitCodeOf(command.ProcessState), true
	case <-ctx.Done():
	case <-time.After(timeout):
	}
	_ = syscall.Kill(-leader, syscall.SIGTERM) // lets it remove its scratch files
	select {
	case <-done:
	case <-time.After(grace):
	}
	return -1, false
}

// exitCodeOf reports a signal as a shell or an engine would.
func exitCodeOf(state *os.ProcessState) int {
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal())
	}
	return state.ExitCode()
}

// killAll ends the job's process group and those of its descendants. It looks again, as one may have forked meanwhile.
func killAll(leader int, mark string) {
	_ = syscall.Kill(-leader, syscall.SIGKILL)
	for deadline := time.Now().Add(grace); ; time.Sleep(10 * time.Millisecond) {
		groups := markedGroups(mark)
		for _, group := range groups {
			_ = syscall.Kill(-group, syscall.SIGKILL)
		}
		if len(groups) == 0 || time.Now().After(deadline) {
			return
		}
	}
}

func markedGroups(mark string) (groups []int) {
	files, _ := filepath.Glob("/proc/[0-9]*/environ")
	for _, file := range files {
		env, _ := os.ReadFile(file) // another user's process is not ours
		if !slices.Contains(strings.Split(string(env), "\x00"), mark) {
			continue
		}
		pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(file)))
		if group, err := syscall.Getpgid(pid); err == nil && group > 1 && group != syscall.Getpgrp() {
			groups = append(groups, group)
		}
	}
	return groups
}
