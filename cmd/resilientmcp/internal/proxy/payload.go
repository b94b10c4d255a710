package proxy

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/wire"
)

// A payload is the body of a client's request. One that is not JSON has no
// messages, and is the server's to refuse.
type payload struct {
	body     []byte
	messages []wire.Message
}

func parsePayload(body []byte) payload {
	messages, _ := wire.Parse(body)
	return payload{body, messages}
}

// method returns the JSON-RPC method, or "" unless there is just one.
func (p payload) method() string {
	if len(p.messages) != 1 {
		return ""
	}
	return p.messages[0].Method
}

func (p payload) isHandshake() bool { return slices.ContainsFunc(p.messages, wire.Message.IsHandshake) }
func (p payload) hasRequest() bool  { return slices.ContainsFunc(p.messages, wire.Message.IsRequest) }

// errorResponse returns the JSON that gives failure to each request, or under a null id if there is none.
func (p payload) errorResponse(failure wire.Error) []byte {
	var responses [][]byte
	for _, m := range p.messages {
		if m.IsRequest() {
			responses = append(responses, failure.Response(m.ID))
		}
	}
	switch {
	case len(responses) == 0:
		return failure.Response("")
	case bytes.HasPrefix(bytes.TrimSpace(p.body), []byte("[")):
		return fmt.Appendf(nil, "[%s]", bytes.Join(responses, []byte(",")))
	}
	return responses[0]
}
