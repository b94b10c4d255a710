package parts

import (
	"path/filepath"
	"strings"
	"testing"
)

// StartNginx starts an nginx that takes the upstream addresses in turn, with
// directives in its location block. Its output has its access log.
func StartNginx(t testing.TB, directives string, upstreams ...string) *Process {
	t.Helper()
	p := NewProcess(t, "nginx")
	var servers strings.Builder
	for _, addr := range upstreams {
		servers.WriteString("server " + addr + ";")
	}
	config := configure(t, "nginx.conf", "@listen@", p.Addr, "@servers@", servers.String(), "@directives@", directives)
	p.Argv = []string{Installed(t, "sbin/nginx"), "-p", filepath.Dir(config), "-c", config, "-e", "stderr"}
	p.Start()
	return p
}

// configure fills in a template from testdata, given pairs of placeholder and value.
// It returns the path of the result, which is in a new directory.
func configure(t testing.TB, template string, pairs ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), template)
	WriteFile(t, path, strings.NewReplacer(pairs...).Replace(ReadFile(t, testdata(template))))
	return path
}
