package main

import (
	"context"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"
)

// launcherVariable holds the id of a parent process that only waits for this one, and
// that may be killed without passing the signal on. The npm launcher sets it.
const launcherVariable = "RESILIENTMCP_LAUNCHER_PID"

// nohupVariable is how the npm launcher asks for SIGHUP to be ignored, which Node does not pass on.
const nohupVariable = "RESILIENTMCP_LAUNCHER_NOHUP"

// ignoreHangupForLauncher ignores SIGHUP if the launcher asks for that.
func ignoreHangupForLauncher() {
	if os.Getenv(nohupVariable) != "" {
		_ = os.Unsetenv(nohupVariable) // it is not meant for this process's children
		signal.Ignore(syscall.SIGHUP)
	}
}

// stopWithLauncher calls stop once that parent is gone. It returns at once.
func stopWithLauncher(stop context.CancelFunc) {
	launcher, err := strconv.Atoi(os.Getenv(launcherVariable))
	if err != nil {
		return
	}
	_ = os.Unsetenv(launcherVariable) // it is not true of this process's children
	go func() {
		for os.Getppid() == launcher {
			time.Sleep(250 * time.Millisecond)
		}
		stop()
	}()
}
