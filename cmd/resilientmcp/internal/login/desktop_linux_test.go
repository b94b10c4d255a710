package login

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// underAHost leaves the variables that a host does. It installs an xdg-open that needs a
// display, and a systemctl that runs session.
func underAHost(t *testing.T, session string) {
	dir := t.TempDir()
	t.Chdir(dir)
	t.Setenv("PATH", dir)
	for _, name := range append([]string{"BROWSER", "SSH_CONNECTION"}, desktopVariables...) {
		t.Setenv(name, "")
	}
	for name, script := range map[string]string{
		"xdg-open":  `echo "$DISPLAY|$XAUTHORITY|$XDG_CURRENT_DESKTOP|$OTHER" >seen; [ -n "$DISPLAY" ]`,
		"systemctl": `echo "$* $XDG_RUNTIME_DIR" >asked; ` + session,
	} {
		writeFile(t, name, "#!/bin/sh\n"+script+"\n")
		require.NoError(t, os.Chmod(name, 0o700)) //nolint:gosec // It is a program.
	}
}

func TestBrowserGetsTheSessionsVariablesThatAreMissing(t *testing.T) {
	underAHost(t, `printf '%s\n' DISPLAY=:1 "XAUTHORITY=\$'/home/o\\'neil/x auth'" XDG_CURRENT_DESKTOP=KDE OTHER=1`)
	t.Setenv("XDG_CURRENT_DESKTOP", "GNOME")
	require.NoError(t, FindBrowser().Open(Page{URL: site}))
	assert.Equal(t, ":1|/home/o'neil/x auth|GNOME|\n", readFile(t, "seen"))
	assert.Equal(t, fmt.Sprintf("--user show-environment /run/user/%d\n", os.Getuid()), readFile(t, "asked"))
}

func TestBrowserWithoutADisplayNamesTheVariables(t *testing.T) {
	underAHost(t, "exit 1")
	require.ErrorContains(t, FindBrowser().Open(Page{URL: site}), "DISPLAY, WAYLAND_DISPLAY, XAUTHORITY, DBUS_SESSION_BUS_ADDRESS")
}

func TestNoBrowserOpensOnTheScreenOfAMachineThatIsReachedBySSH(t *testing.T) {
	underAHost(t, "echo DISPLAY=:1")
	t.Setenv("SSH_CONNECTION", "client")
	require.Error(t, FindBrowser().Open(Page{URL: site}))
	assert.NoFileExists(t, "asked")
}
