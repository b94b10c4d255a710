package login

import (
	"errors"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
)

var errNoBrowser = errors.New("no browser could be opened")

// A Browser is a program that opens a page, and the arguments that go before the page's URL.
type Browser []string

// FindBrowser returns the program that $BROWSER names, or else the system's opener.
// It returns nil if there is no such program.
func FindBrowser() Browser {
	var candidates []Browser
	switch chosen := strings.TrimSpace(os.Getenv("BROWSER")); {
	case chosen != "":
		// It is a path, which may have spaces, or a program with arguments.
		candidates = []Browser{{chosen}, slices.DeleteFunc(strings.Fields(chosen), func(word string) bool { return word == "%s" })}
	case runtime.GOOS == "darwin":
		candidates = []Browser{{"/usr/bin/open"}}
	case runtime.GOOS == "windows":
		candidates = []Browser{{"rundll32", "url.dll,FileProtocolHandler"}}
	default:
		candidates = []Browser{{"xdg-open"}, {"x-www-browser"}, {"www-browser"}}
	}
	i := slices.IndexFunc(candidates, Browser.exists)
	if i < 0 {
		return nil
	}
	return candidates[i]
}

func (b Browser) exists() bool {
	if len(b) == 0 {
		return false
	}
	_, err := exec.LookPath(b[0])
	return err == nil
}

// Open opens page. It returns when the program exits, which some do only with the browser.
func (b Browser) Open(page Page) error {
	if b == nil {
		return errors.New("none was found; $BROWSER names one")
	}
	cmd := exec.Command(b[0], slices.Concat(b[1:], []string{page.URL})...) //nolint:gosec // The user chooses it, and no shell is involved.
	env := environment(slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, SecretVariable+"=") }))
	if runtime.GOOS != "linux" {
		cmd.Env = env
		return cmd.Run()
	}
	env = env.withDesktop()
	cmd.Env = env
	return env.explain(cmd.Run())
}
