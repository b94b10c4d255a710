package redact

import (
	"testing"

	"github.com/resilientmcp/resilientmcp/internal/jsonrpc"
	"github.com/stretchr/testify/assert"
)

func TestRedact(t *testing.T) {
	secrets := Secrets{`ab/cd<ef😀`, "short"}
	for _, quoted := range []string{`ab/cd<ef😀`, `ab\/cd\u003Cef\ud83d\ude00`, `ab\\/cd\\u003cef😀`, `\u0061b/cd<ef😀`} {
		assert.Equal(t, "short [redacted].", secrets.Redact("short "+quoted+"."))
	}
	assert.Equal(t, "[redacted]", Secrets{"12345678", "12345678-and-more"}.Redact("12345678-and-more"))
	clean := secrets.RedactError(&jsonrpc.Error{Data: []byte(`{"token":"ab\/cd<ef😀"}`)})
	assert.JSONEq(t, `{"token":"[redacted]"}`, string(clean.Data))
}
