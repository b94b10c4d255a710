package login

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Hosts give a server only a few of their variables. On Linux a browser cannot open without
// those of the desktop, so this file asks the user's session for them.

const sessionTimeout = 2 * time.Second

var (
	// neededVariables are those that an error names.
	neededVariables = []string{"DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY", "DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR"}

	// desktopVariables also have those by which xdg-open finds the user's browser.
	desktopVariables = append([]string{
		"XDG_CURRENT_DESKTOP", "XDG_SESSION_TYPE", "XDG_DATA_DIRS", "XDG_CONFIG_DIRS", "DESKTOP_SESSION", "KDE_SESSION_VERSION",
	}, neededVariables...)
)

// An environment has variables as "NAME=value". The last of a name counts.
type environment []string

func (e environment) has(name string) bool {
	return slices.ContainsFunc(e, func(entry string) bool { return strings.HasPrefix(entry, name+"=") && entry != name+"=" })
}

// withDesktop returns e with the desktop's variables that it lacks, as far as the session has them.
func (e environment) withDesktop() environment {
	if e.has("SSH_CONNECTION") { // the user is not at this machine's screen
		return e
	}
	for line := range strings.Lines(e.askSession()) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		if slices.Contains(desktopVariables, name) && !e.has(name) {
			e = append(e, name+"="+unquote(value))
		}
	}
	return e
}

// askSession returns the variables of the user's session, one a line, or nothing.
func (e environment) askSession() string {
	ctx, cancel := context.WithTimeout(context.Background(), sessionTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, "systemctl", "--user", "show-environment")
	cmd.Env, cmd.WaitDelay = e, time.Second
	if !e.has("XDG_RUNTIME_DIR") {
		cmd.Env = append(slices.Clip(e), "XDG_RUNTIME_DIR=/run/user/"+strconv.Itoa(os.Getuid()))
	}
	output, _ := cmd.Output() // the browser may open all the same
	return string(output)
}

// unquote undoes the $'...' in which systemctl puts a value with special characters.
func unquote(value string) string {
	inner, isQuoted := strings.CutPrefix(value, "$'")
	if !isQuoted {
		return value
	}
	inner = strings.NewReplacer(`\\`, `\\`, `\'`, `'`, `"`, `\"`).Replace(strings.TrimSuffix(inner, "'"))
	text, _ := strconv.Unquote(`"` + inner + `"`) // empty, as if it were not set
	return text
}

// explain adds to the failure of a browser that had no display what it lacked.
func (e environment) explain(err error) error {
	if err == nil || e.has("DISPLAY") || e.has("WAYLAND_DISPLAY") {
		return err
	}
	missing := slices.DeleteFunc(slices.Clone(neededVariables), e.has)
	return fmt.Errorf("%w, and %s are not set: give a host's server those that your desktop has", err, strings.Join(missing, ", "))
}
