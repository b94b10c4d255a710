package mcp

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestCheckMethod(t *testing.T) {
	for result, want := range map[string]string{
		`{"capabilities":{"prompts":{},"tools":{}}}`:     "tools/list",
		`{"capabilities":{"tools":null,"resources":{}}}`: "resources/list",
		`{"capabilities":{"logging":{}}}`:                Ping,
	} {
		assert.Equal(t, want, CheckMethod([]byte(result)), result)
	}
}

func TestWhatAHeadersNameImplies(t *testing.T) {
	for name, want := range map[string]struct{ credential, coversBody, oneMessage bool }{
		"Authorization":       {credential: true},
		"X-Api-Key":           {credential: true},
		"X-Password":          {credential: true},
		"Idempotency-Key":     {oneMessage: true},
		"Content-Digest":      {coversBody: true, oneMessage: true},
		"Mcp-Param-Signature": {oneMessage: true},
		"Mcp-Param-Token":     {oneMessage: true},
		"User-Agent":          {},
	} {
		assert.Equal(t, want.credential, IsCredential(name), name)
		assert.Equal(t, want.coversBody, CoversBody(name), name)
		assert.Equal(t, want.oneMessage, DescribesMessage(name), name)
	}
}
