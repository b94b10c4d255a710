package resilientmcptest

import (
	"net/http"

	"github.com/resilientmcp/resilientmcp/internal/mcptest"
)

// A Fault is what a [Gateway] does with a request. The zero Fault lets the server answer.
type Fault struct{ do mcptest.Fault }

func (f Fault) answer() mcptest.Fault {
	if f.do == nil {
		return mcptest.Pass
	}
	return f.do
}

// Status answers with that HTTP status. The server does not get the request.
func Status(code int) Fault {
	return Fault{mcptest.Respond(code, "text/plain; charset=utf-8", http.StatusText(code))}
}

// Drop closes the connection. The server does not get the request.
func Drop() Fault { return Fault{mcptest.Drop} }

// Hang says nothing until the client leaves. The server does not get the request.
func Hang() Fault { return Fault{mcptest.Hang} }

// CutReply lets the server do the work, and closes the connection halfway through a response.
func CutReply() Fault { return Fault{mcptest.CutStream} }

// RunThen lets the server do the work, and then has f answer in its place.
func RunThen(f Fault) Fault { return Fault{f.answer().Late()} }

// With adds a header to the answer, such as Retry-After.
func (f Fault) With(name, value string) Fault { return Fault{f.answer().With(name, value)} }
