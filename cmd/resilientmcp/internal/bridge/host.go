package bridge

import (
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/patience"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/wire"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
)

// host is what the host's requests have shown of it. It belongs to the goroutine that reads the input.
type host struct {
	isImpatient bool
	hasListed   bool
}

// mayAbandon notes a request, and reports whether the host may stop waiting for it in silence,
// and that would matter: the request is a write, or the one list that the host may ever ask for.
func (h *host) mayAbandon(request wire.Message) bool {
	h.isImpatient = h.isImpatient || patience.IsShortByName(request)
	isFirstList := request.Method == mcp.ListTools && !h.hasListed
	h.hasListed = h.hasListed || isFirstList
	return h.isImpatient && (isFirstList || request.IsWrite())
}
