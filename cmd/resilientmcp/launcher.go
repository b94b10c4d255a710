package main

import (
	"context"
	"os"
	"strconv"
	"time"
)

// launcherVariable holds the id of a parent process that only waits for this one, and
// that may be killed without passing the signal on. The npm launcher sets it.
const launcherVariable = "RESILIENTMCP_LAUNCHER_PID"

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
