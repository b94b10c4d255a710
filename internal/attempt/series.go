// Package attempt makes one exchange with the server: it sends a request, reads the head of
// the response, and says what a failure proves. It never sends a request twice, and does not
// know whose request it is or why it is sent.
package attempt

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/config"
	"github.com/resilientmcp/resilientmcp/internal/conntrace"
	"github.com/resilientmcp/resilientmcp/internal/endpoint"
	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/redact"
	"github.com/resilientmcp/resilientmcp/internal/reply"
	"github.com/resilientmcp/resilientmcp/internal/report"
	"github.com/resilientmcp/resilientmcp/internal/request"
	"github.com/resilientmcp/resilientmcp/internal/retry"
	"github.com/resilientmcp/resilientmcp/internal/session"
)

// A Path is the way to one endpoint. The transport's own requests share that of a client's.
type Path struct {
	Base     http.RoundTripper
	Policy   *config.Policy
	Reporter report.Reporter
	Endpoint *endpoint.Endpoint
	Shutdown *retry.Halt // Shutdown is the transport's. It ends no attempt of a client's.
}

// baseKind says what lies beneath.
func (p *Path) baseKind() conntrace.Base {
	_, direct := p.Base.(*http.Transport)
	switch {
	case direct:
		return conntrace.Direct
	case p.Policy.OwnsBase:
		return conntrace.OwnedWrapper
	}
	return conntrace.Wrapper
}

// An Owner is told what the replies to its request bring.
type Owner interface {
	reply.Hooks

	// Limit returns how long the server has for its next message, and why the attempt then
	// ends. A nil cause means no limit.
	Limit() (limit time.Duration, cause error)

	// IsRepeatable reports whether running the request twice does no harm.
	IsRepeatable() bool
}

// A Series is one request, and what its attempts share. One goroutine at a time works on it.
type Series struct {
	Path
	Request *request.Request
	Binding session.Binding
	Record  report.Record
	Latest  *Attempt

	sent  *http.Request // sent is as the base last sent it, with any token that it added.
	first Attempt       // first saves most requests an allocation.
}

// Send makes the next attempt, which with resumes is a GET for the rest of the reply. Unless it
// fails, it has a 2xx that is ready to be read, or a redirect.
func (s *Series) Send(ctx context.Context, owner Owner, resumes bool) (*Attempt, *fault.Failure) {
	// Each round uses up an idle connection on which nothing was written, so there is an end.
	for continues := resumes; ; continues = true {
		x := &s.first
		if s.Latest != nil {
			x = new(Attempt)
		}
		x.series, x.owner, x.ctx, x.Resumes = s, owner, ctx, resumes
		s.Latest = x
		f := x.run(continues)
		if f == nil || !f.NotRun() || f.Cause != fault.CauseNetwork || !x.trace.DroppedIdle() {
			return x, f
		}
		x.Release()
	}
}

// Credentials returns the digest of who is calling, with any token that the base has added.
func (s *Series) Credentials() endpoint.Digest {
	token := mcp.Header(cmp.Or(s.sent, s.Request.HTTP).Header, "Authorization")
	return endpoint.Credentials(s.Request.HTTP.Header) + endpoint.DigestOf(token)
}

// Secrets returns what no error about the request may quote.
func (s *Series) Secrets() redact.Secrets {
	secrets := redact.Secrets{s.Binding.ClientID, s.Binding.ServerID()}.WithRequest(s.Request.HTTP).WithForm(s.Request.Form)
	if s.sent != nil && s.sent.URL != nil {
		secrets = secrets.WithRequest(s.sent)
	}
	return secrets
}
