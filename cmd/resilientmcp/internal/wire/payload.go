package wire

import (
	"bytes"
	"io"
	"net/http"
	"slices"

	"github.com/resilientmcp/resilientmcp/internal/jsonrpc"
)

// A Payload is the body of an HTTP request. One that is not JSON has no
// messages, and is the server's to refuse.
type Payload struct {
	Body     []byte
	Messages []Message
}

// ParsePayload returns the Payload that body is.
func ParsePayload(body []byte) Payload {
	messages, _ := Parse(body)
	return Payload{body, messages}
}

// Payload returns the one that holds m alone.
func (m Message) Payload() Payload { return Payload{m.Raw, []Message{m}} }

// Method returns the JSON-RPC method, or "" unless there is just one.
func (p Payload) Method() string {
	if len(p.Messages) != 1 {
		return ""
	}
	return p.Messages[0].Method
}

// IsHandshake reports whether p opens a connection.
func (p Payload) IsHandshake() bool { return slices.ContainsFunc(p.Messages, Message.IsHandshake) }

// HasRequest reports whether p awaits a response.
func (p Payload) HasRequest() bool { return slices.ContainsFunc(p.Messages, Message.IsRequest) }

// MayWrite reports whether sending p twice might do harm. What cannot be read here may
// be a write to the server.
func (p Payload) MayWrite() bool {
	mayWrite := func(m Message) bool { return m.IsWrite() || m.Method == "" && !m.IsResponse() }
	return len(p.Body) > 0 && len(p.Messages) == 0 || slices.ContainsFunc(p.Messages, mayWrite)
}

// HasWriteRequest reports whether p awaits the response to a write, such as a tool call.
func (p Payload) HasWriteRequest() bool {
	return slices.ContainsFunc(p.Messages, func(m Message) bool { return m.IsRequest() && m.IsWrite() })
}

// ErrorResponse returns the JSON that gives failure to each request, or under a null id if there is none.
func (p Payload) ErrorResponse(failure Error) []byte {
	var responses [][]byte
	for _, m := range p.Messages {
		if m.IsRequest() {
			responses = append(responses, failure.Response(m.ID))
		}
	}
	if len(responses) == 0 {
		return failure.Response("")
	}
	return jsonrpc.Join(responses, bytes.HasPrefix(bytes.TrimSpace(p.Body), []byte("[")))
}

// ReadBody reads and closes req's body.
func ReadBody(req *http.Request) ([]byte, error) {
	if req.Body == nil {
		return nil, nil
	}
	defer req.Body.Close()
	body := bytes.NewBuffer(make([]byte, 0, max(req.ContentLength, 0)+bytes.MinRead))
	_, err := body.ReadFrom(req.Body)
	return body.Bytes(), err
}

// WithBody returns a copy of req with the body that [ReadBody] has taken from it. The copy
// gets no GetBody that req lacks, with which net/http would replay a tool call.
func WithBody(req *http.Request, body []byte) *http.Request {
	whole := req.Clone(req.Context())
	if len(body) > 0 {
		whole.Body = io.NopCloser(bytes.NewReader(body))
	} else if req.Body != nil {
		whole.Body = http.NoBody
	}
	return whole
}
