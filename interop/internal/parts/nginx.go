package parts

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

// StartNginx starts an nginx that takes the upstream addresses in turn, with
// directives in its location block. Its output has its access log.
func StartNginx(t testing.TB, directives string, upstreams ...string) *Process {
	t.Helper()
	p := NewProcess(t, "nginx")
	startNginx(t, p, "listen "+p.Addr+";", directives, upstreams)
	return p
}

// StartNginxHTTP2 is StartNginx with HTTP/2 over TLS. The directives go in its server
// block, where HTTP/2 reads them.
func StartNginxHTTP2(t testing.TB, directives string, upstreams ...string) *Gateway {
	t.Helper()
	g := newGateway(t, "nginx")
	listen := fmt.Sprintf("listen %s ssl; http2 on; ssl_certificate %[2]s; ssl_certificate_key %[2]s;", g.Addr, g.pem)
	startNginx(t, g.Process, listen+directives, "", upstreams)
	return g
}

func startNginx(t testing.TB, p *Process, inServer, inLocation string, upstreams []string) {
	t.Helper()
	var servers strings.Builder
	for _, addr := range upstreams {
		servers.WriteString("server " + addr + ";")
	}
	config := configure(t, "nginx.conf", "@upstreams@", servers.String(), "@server@", inServer, "@location@", inLocation)
	p.Argv = []string{Installed(t, "sbin/nginx"), "-p", filepath.Dir(config), "-c", config, "-e", "stderr"}
	p.Start()
}
